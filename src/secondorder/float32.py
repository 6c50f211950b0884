"""Keep float32 products in float32 on the GPUs that would round them to TF32."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def true_float32() -> Iterator[None]:
    """Turn off TF32, which keeps 10 of float32's 23 bits, in the frameworks that are loaded."""
    with ExitStack() as stack:
        if tf := sys.modules.get("tensorflow"):
            switch = tf.config.experimental.enable_tensor_float_32_execution
            stack.callback(switch, tf.config.experimental.tensor_float_32_execution_enabled())
            switch(False)
        if jax := sys.modules.get("jax"):
            stack.enter_context(jax.default_matmul_precision("highest"))
        yield

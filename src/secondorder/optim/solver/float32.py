"""Keep float32 products in float32 on the GPUs that would round them to TF32."""

from collections.abc import Iterator
from contextlib import contextmanager

import tensorflow as tf


@contextmanager
def true_float32() -> Iterator[None]:
    """Turn off TF32, which keeps 10 of float32's 23 bits, and restore the setting afterwards."""
    before = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(before)

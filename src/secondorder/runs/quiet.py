"""Load TensorFlow without its start-up messages, which ignore every logging setting."""

import gc
import importlib
import os
import sys
import tempfile


def import_quietly(name: str) -> None:
    """Import a module and probe the devices. What they print shows only if that fails."""
    # By default the first process to use a GPU reserves most of its memory, and a second one fails.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if name in sys.modules:
        return
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    terminal = os.dup(2)
    with tempfile.TemporaryFile() as log:
        os.dup2(log.fileno(), 2)
        gc.disable()  # Looking for garbage among the new modules would take a sixth of the time.
        try:
            importlib.import_module(name)
            if (tf := sys.modules.get("tensorflow")) and os.getenv("KERAS_BACKEND") != "jax":
                tf.config.list_physical_devices()
                tf.function(lambda: tf.zeros([]), jit_compile=True, autograph=False)()
        except BaseException:
            log.seek(0)
            os.write(terminal, log.read())
            raise
        finally:
            gc.enable()
            os.dup2(terminal, 2)
            os.close(terminal)

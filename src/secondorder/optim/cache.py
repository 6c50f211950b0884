"""Reuse of compiled loops between calls.

A traced graph freezes the Python values that it read. A loop is therefore reused only while a
snapshot of what the model or function refers to is unchanged.
"""

import functools
import hashlib
import inspect
import types
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from secondorder.optim.loop import Loop

LOOPS_PER_OWNER = 8
MAX_DEPTH = 8
LIBRARIES = ("keras.", "tensorflow.", "numpy.", "scipy.")
_BY_IDENTITY = (
    type,
    types.ModuleType,
    tf.Tensor,
    tf.Variable,
    keras.KerasTensor,
    tf.types.experimental.PolymorphicFunction,
)

_loops: weakref.WeakKeyDictionary[Any, list[tuple[Any, Loop]]] = weakref.WeakKeyDictionary()


def _contents(value: Any) -> Any:
    """What a graph may have read from ``value``."""
    if isinstance(value, keras.Variable):
        return [id(value), value.trainable, value.regularizer]
    if isinstance(value, keras.Layer):
        unread = ("history", "optimizer", "inputs", "outputs")
        return [
            [id(layer), layer.compute_dtype, layer.weights]
            + [item for k, item in vars(layer).items() if k[0] != "_" and k not in unread]
            for layer in value._flatten_layers()
        ]
    if isinstance(value, Mapping):
        return [item for pair in value.items() for item in pair]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, types.FunctionType):
        read = inspect.getclosurevars(value)
        return [hash(value.__code__), value.__defaults__, read.nonlocals, read.globals]
    return [type(value), vars(value)]


def snapshot(value: Any, seen: set[int] | None = None, depth: int = 0) -> Any:
    """A comparable summary of ``value`` that keeps none of it alive."""
    if value is None or isinstance(value, bool | int | float | str | np.generic):
        return value
    if isinstance(value, np.ndarray):
        return value.shape, str(value.dtype), hashlib.sha1(value.tobytes()).digest()
    seen = set() if seen is None else seen
    if isinstance(value, list | tuple):
        return [snapshot(item, seen, depth) for item in value]
    opaque = (
        isinstance(value, _BY_IDENTITY)
        or (isinstance(value, types.FunctionType) and str(value.__module__).startswith(LIBRARIES))
        or not (hasattr(value, "__dict__") or isinstance(value, Mapping))
    )
    if opaque or depth > MAX_DEPTH or (isinstance(value, keras.Layer) and id(value) in seen):
        return id(value)
    if isinstance(value, keras.Layer):
        seen.update(id(layer) for layer in value._flatten_layers())
    return snapshot(_contents(value), seen, depth + 1)


@contextmanager
def cached_loop(owner: Any, settings: Any, build: Callable[[], Loop]) -> Iterator[Loop]:
    """Lend the loop that was built for ``owner`` with these ``settings``, or a new one."""
    loops: list[tuple[Any, Loop]] = []
    with suppress(TypeError):  # some callables are unhashable or take no weak reference
        loops = _loops.setdefault(owner, loops)
    key = snapshot([owner, settings])
    index = next((i for i, (known, _) in enumerate(loops) if known == key), None)
    loop = build() if index is None else loops.pop(index)[1]
    yield loop
    # Tracing itself may change what it reads, such as a call counter.
    loops.append((snapshot([owner, settings]) if index is None else key, loop))
    del loops[:-LOOPS_PER_OWNER]

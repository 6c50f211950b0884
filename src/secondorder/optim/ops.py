"""The few array operations that the methods use, on NumPy arrays and on TensorFlow's tensors.

A method is written once with these. It then runs at once in Python, which needs no compiling, and
it can be traced into one compiled loop. Conditions are scalars.
"""

import operator
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np


class _LazyTensorFlow:
    """Imports TensorFlow on first use, so that importing a method does not."""

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, getattr(import_module("tensorflow"), name))
        return getattr(self, name)


if TYPE_CHECKING:
    import tensorflow as tf

    Tensor: TypeAlias = tf.Tensor  # or a NumPy array, in a loop that Python runs
else:
    tf, Tensor = _LazyTensorFlow(), Any


def _either(on_arrays: Callable[..., Any], on_tensors: Callable[..., Any] | str) -> Any:
    """Choose by the first argument's type. A string names one of TensorFlow's functions."""

    def dispatch(first: Any, *rest: Any) -> Any:
        if not isinstance(first, tf.Tensor):
            return on_arrays(first, *rest)
        function = (
            operator.attrgetter(on_tensors)(tf) if isinstance(on_tensors, str) else on_tensors
        )
        return function(first, *rest)

    return dispatch


def _pick(condition: Any, yes: Any, no: Any) -> Any:
    return yes if condition else no


def _overwrite_row(matrix: np.ndarray, row: int, value: np.ndarray) -> np.ndarray:
    matrix[row] = value
    return matrix


where = _either(_pick, "where")
# `where` over two equal structures of tensors.
choose = _either(_pick, lambda c, *both: tf.nest.map_structure(lambda *v: tf.where(c, *v), *both))
# `where` for two functions, of which only one runs.
cond = _either(lambda condition, yes, no: yes() if condition else no(), "cond")
equal = _either(operator.eq, "equal")
maximum = _either(np.maximum, "maximum")
minimum = _either(np.minimum, "minimum")
clip = _either(lambda x, low, high: np.maximum(np.minimum(x, high), low), "clip_by_value")
sqrt = _either(np.sqrt, "sqrt")
sign = _either(np.sign, "sign")
is_finite = _either(np.isfinite, "math.is_finite")
is_inf = _either(np.isinf, "math.is_inf")
largest = _either(lambda x: np.abs(x).max(), lambda x: tf.reduce_max(tf.abs(x)))
norm = _either(np.linalg.norm, "norm")
dot = _either(np.dot, lambda a, b: tf.reduce_sum(a * b))
times_vector = _either(np.dot, "linalg.matvec")
vector_times = _either(np.dot, lambda vector, matrix: tf.matmul(vector[None], matrix)[0])
times_transposed = _either(lambda a, b: a @ b.T, lambda a, b: tf.matmul(a, b, transpose_b=True))
reshape = _either(lambda x, shape: x.reshape(shape), "reshape")
# The old matrix must not be used again: NumPy writes into it.
with_row = _either(_overwrite_row, lambda m, row, v: tf.tensor_scatter_nd_update(m, [[row]], [v]))


def concat(pieces: list[Tensor]) -> Tensor:
    return tf.concat(pieces, 0) if isinstance(pieces[0], tf.Tensor) else np.concatenate(pieces)


def split(x: Tensor, sizes: list[int]) -> list[Tensor]:
    if isinstance(x, tf.Tensor):
        return tf.split(x, sizes)
    end = 0
    return [x[end : (end := end + size)] for size in sizes]


def full(like: Tensor, value: float, shape: tuple[int, ...] = ()) -> Tensor:
    """A scalar, or an array of ``shape``, of the same kind and precision as ``like``."""
    if isinstance(like, tf.Tensor):
        return tf.fill(tf.TensorShape(shape), tf.constant(value, like.dtype))
    return np.full(shape, value, like.dtype) if shape else like.dtype.type(value)


def one_hot(like: Tensor, index: Tensor, size: int) -> Tensor:
    if isinstance(like, tf.Tensor):
        return tf.one_hot(index, size, dtype=like.dtype)
    return (np.arange(size) == index).astype(like.dtype)


def finfo(like: Tensor) -> np.finfo:
    return np.finfo(like.dtype.name if isinstance(like, tf.Tensor) else like.dtype)


def count(value: Any) -> Tensor:
    """A number or a condition as a 64-bit integer."""
    return np.int64(value) if tf.executing_eagerly() else tf.cast(value, tf.int64)


def repeat(unfinished: Callable[[Any], Tensor], advance: Callable[[Any], Any], state: Any) -> Any:
    """A while loop."""
    if not tf.executing_eagerly():
        return tf.while_loop(unfinished, lambda state: (advance(state),), (state,))[0]
    while unfinished(state):
        state = advance(state)
    return state

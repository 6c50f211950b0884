"""Checks and conversions for the data that a user passes with a model."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

PRECISIONS = ("float32", "float64")
Arrays = ArrayLike | Sequence[ArrayLike] | Mapping[str, ArrayLike]


def as_array(name: str, value: Any) -> np.ndarray:
    """Return a non-empty, finite, numeric array, or raise with the first offending position."""
    if value is None:
        raise ValueError(f"{name} is None: pass an array.")
    if isinstance(value, tf.data.Dataset | keras.utils.PyDataset | Iterator):
        raise TypeError(
            f"{name} is a {type(value).__name__.lstrip('_')}, but every step reads all rows, so "
            "pass arrays. A tf.data data set of batches gives them with "
            "`x, y = map(np.concatenate, zip(*dataset))`. chunk_size bounds the memory."
        )
    try:
        array = np.asarray(value)
        if array.dtype.kind == "O":
            array = array.astype("float64")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, got dtype {array.dtype}.")
    if array.size == 0:
        raise ValueError(f"{name} is empty: its shape is {array.shape}.")
    if not np.isfinite(array).all():
        position = tuple(int(i) for i in np.argwhere(~np.isfinite(array))[0])
        raise ValueError(f"{name} holds non-finite values (NaN or inf), first at {position}.")
    return array


def as_arrays(name: str, value: Any) -> Any:
    """Like ``as_array``, for one array or for the list or dict of a many-input or -output model."""
    if isinstance(value, Mapping):
        return {key: as_array(f"{name}[{key!r}]", item) for key, item in value.items()}
    if isinstance(value, list | tuple) and value and all(getattr(v, "ndim", 0) for v in value):
        return [as_array(f"{name}[{i}]", item) for i, item in enumerate(value)]
    return as_array(name, value)


def check_model(model: object) -> None:
    if not isinstance(model, keras.Model):
        raise TypeError(f"model must be a keras.Model, got {type(model).__name__}.")


def examples(model: keras.Model, x: Any, y: Any) -> tuple[Any, Any]:
    """Check ``x`` and ``y`` against each other and the model, which is built if it is not yet."""
    check_model(model)
    x = as_arrays("x", x)
    if y is None:
        raise ValueError(
            "y is None: pass the targets, which for an autoencoder are x. For equations, which "
            "have none, use fit_residuals."
        )
    y = as_arrays("y", y)
    inputs = getattr(model, "inputs", None)
    x = _stack_rows(x, inputs)
    y = _stack_rows(y, getattr(model, "outputs", None))
    rows = [array.shape[0] if array.ndim else 0 for array in keras.tree.flatten((x, y))]
    if len(set(rows)) != 1 or not rows[0]:
        raise ValueError(f"x and y must have the same number of rows, got {rows}.")
    if isinstance(x, np.ndarray):
        if x.ndim == 1 and (not inputs or len(inputs[0].shape) == 2):
            x = x[:, None]
        if inputs and len(inputs) == 1:
            _check_input(x.shape, tuple(inputs[0].shape))
    if not model.built:
        model(keras.tree.map_structure(lambda array: array[:1], x))
    return x, y


class Examples(NamedTuple):
    """Checked arrays."""

    x: Any
    y: Any
    weights: Any  # an empty list for none


def weighted_examples(
    model: keras.Model, x: Any, y: Any, sample_weight: Any = None, class_weight: Any = None
) -> Examples:
    x, y = examples(model, x, y)
    name = "sample_weight"
    if class_weight is not None:
        if sample_weight is not None:
            raise ValueError("Pass sample_weight or class_weight, not both.")
        name, sample_weight = "class_weight", _by_class(y, class_weight)
    if sample_weight is None:
        return Examples(x, y, [])
    weights, rows = as_arrays(name, sample_weight), len(keras.tree.flatten(y)[0])
    arrays = keras.tree.flatten(weights)
    for array in arrays:
        if array.shape[:1] != (rows,):
            raise ValueError(f"{name} needs a weight for each of {rows} rows, got {array.shape}.")
    if any((array < 0).any() for array in arrays) or not any(array.any() for array in arrays):
        raise ValueError(f"{name} must not be negative, nor zero in every row.")
    return Examples(x, y, weights)


def _by_class(y: Any, class_weight: Any) -> np.ndarray:
    """Each row's weight. As in Keras, a class without an entry weighs 1."""
    if not isinstance(y, np.ndarray):
        raise ValueError("class_weight needs a model with one output. Use sample_weight.")
    try:
        table = {int(label): float(weight) for label, weight in class_weight.items()}
    except (AttributeError, TypeError, ValueError):
        raise ValueError(
            f"class_weight must map class numbers to weights, as in {{0: 1, 1: 5}}, got "
            f"{class_weight!r}."
        ) from None
    labels = y if y.ndim == 1 else y[..., 0] if y.shape[-1] == 1 else y.argmax(-1)
    labels, weights = np.round(labels.astype("float64")), np.ones(labels.shape)
    for label, weight in table.items():
        weights[labels == label] = weight
    return weights


def validation_examples(model: keras.Model, validation_data: Any) -> Examples:
    if not isinstance(validation_data, tuple | list) or len(validation_data) not in (2, 3):
        raise ValueError(
            "validation_data must be (x, y) or (x, y, sample_weight), each as arrays, got "
            f"{type(validation_data).__name__}."
        )
    try:
        return weighted_examples(model, *validation_data)
    except (TypeError, ValueError) as error:
        raise type(error)(f"In validation_data: {error}") from None


def _stack_rows(value: Any, tensors: Any) -> Any:
    """For a model with one input or output, a list is that one array, or its rows."""
    if isinstance(value, list) and tensors and len(tensors) == 1:
        whole = len(value) == 1 and value[0].ndim == len(tensors[0].shape)
        return value[0] if whole else as_array("a list of rows", value)
    return value


def _check_input(shape: tuple[int, ...], expected: tuple[int | None, ...]) -> None:
    sizes = zip(shape[1:], expected[1:], strict=False)
    if len(shape) != len(expected) or any(want not in (None, got) for got, want in sizes):
        raise ValueError(f"x has shape {shape}, but the model takes {expected}.")


def precision(model: keras.Model) -> str:
    """The one dtype of the model's trainable weights."""
    dtypes = sorted({variable.dtype for variable in model.trainable_variables})
    if not dtypes:
        raise ValueError("The model has no trainable weights.")
    if len(dtypes) > 1 or dtypes[0] not in PRECISIONS:
        raise ValueError(f"Trainable weights must be all float32 or all float64, got {dtypes}.")
    return dtypes[0]

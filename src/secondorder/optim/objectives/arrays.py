"""Checks and conversions for the data that a user passes with a model."""

from collections.abc import Iterator, Mapping, Sequence
from operator import itemgetter
from typing import NamedTuple

import keras
import numpy as np
import pandas as pd
import scipy.sparse
import tensorflow as tf
from numpy.typing import ArrayLike

from secondorder.optim.checks import between
from secondorder.optim.objectives.function import Nested

PRECISIONS = ("float32", "float64")
MOST_BATCHES, MOST_BYTES = 5_000, 2 * 10**9  # of a Dataset whose length is unknown
_BATCHES = "A Dataset must yield batches of (x, y), whose rows all have one shape."
Arrays = ArrayLike | Sequence[ArrayLike] | Mapping[str, ArrayLike]
ClassWeight = Mapping[int, float]


def as_array(name: str, value: Nested) -> np.ndarray:
    """Return a non-empty, finite, numeric array, or raise with the first offending position."""
    if value is None:
        raise ValueError(f"{name} is None: pass an array.")
    if isinstance(value, tf.data.Dataset | keras.utils.PyDataset | Iterator):
        kind = type(value).__name__.lstrip("_")
        raise TypeError(f"{name} is a {kind}, but every step reads all rows, so pass arrays.")
    if scipy.sparse.issparse(value) or isinstance(value, tf.SparseTensor):
        raise TypeError(f"{name} is a sparse matrix. Pass a dense one, as .toarray() gives.")
    try:
        array = np.asarray(value)
        if np.ma.is_masked(value):
            array = np.where(np.ma.getmaskarray(value), np.nan, array)
        if array.dtype.kind == "O":
            array = np.where(pd.isna(array), np.nan, array).astype("float64")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, got dtype {array.dtype}.")
    if array.size == 0:
        raise ValueError(f"{name} is empty: its shape is {array.shape}.")
    if not np.isfinite(array).all():
        position = tuple(int(i) for i in np.argwhere(~np.isfinite(array))[0])
        raise ValueError(f"{name} holds missing, masked or non-finite values, first at {position}.")
    return array


def as_arrays(name: str, value: Nested) -> Nested:
    """Like ``as_array``, for one array or for the list or dict of a many-input or -output model."""
    if isinstance(value, Mapping):
        return {key: as_array(f"{name}[{key!r}]", item) for key, item in value.items()}
    if isinstance(value, list | tuple) and value and all(getattr(v, "ndim", 0) for v in value):
        return [as_array(f"{name}[{i}]", item) for i, item in enumerate(value)]
    return as_array(name, value)


def check_model(model: object) -> None:
    if not isinstance(model, keras.Model):
        raise TypeError(f"model must be a keras.Model, got {type(model).__name__}.")


def examples(model: keras.Model, x: Nested, y: Nested) -> tuple[Nested, Nested]:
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
    """Inputs, targets and row weights."""

    x: Nested
    y: Nested
    weights: Nested  # an empty list for none


def weighted_examples(
    model: keras.Model,
    x: Nested,
    y: Nested,
    sample_weight: Nested = None,
    class_weight: ClassWeight | None = None,
) -> Examples:
    if isinstance(x, tf.data.Dataset):
        if y is not None or sample_weight is not None:
            raise ValueError("A Dataset holds its own y and sample_weight. Pass neither beside it.")
        x, y, sample_weight = (*_read(x), None)[:3]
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


def _batches(dataset: tf.data.Dataset) -> list[Nested]:
    """One reading. A generator does not tell its length, and may be endless."""
    if (length := int(dataset.cardinality())) == tf.data.INFINITE_CARDINALITY:
        raise ValueError("The Dataset never ends, but every step reads all rows. Remove repeat().")
    batches, size = [], 0
    for batch in dataset.as_numpy_iterator():
        batches.append(batch)
        size += sum(np.asarray(part).nbytes for part in tf.nest.flatten(batch))
        if length < 0 and (len(batches) > MOST_BATCHES or size > MOST_BYTES):
            raise ValueError(
                f"The Dataset has not ended after {len(batches):,} batches, but every step reads "
                "all rows. Use take(), and state a long one's length with assert_cardinality()."
            )
    return batches


def _joined(batches: list[Nested]) -> Nested:
    try:
        return tf.nest.map_structure(lambda *parts: np.concatenate(parts), *batches)
    except ValueError:
        raise ValueError(_BATCHES) from None


def _read(dataset: tf.data.Dataset) -> tuple[Nested, ...]:
    """The batches of a data set, joined. A second reading tells whether its rows are fixed."""
    first, second = (_joined(_batches(dataset)) for _ in range(2))
    if not isinstance(first, tuple) or len(first) not in (2, 3):
        raise ValueError(_BATCHES)
    pairs = zip(tf.nest.flatten(first), tf.nest.flatten(second), strict=True)
    if any(np.sort(a, 0).tobytes() != np.sort(b, 0).tobytes() for a, b in pairs):
        raise ValueError(
            "The Dataset gives other rows each time, but fit reads it once. Remove its random "
            "steps, move them into the model as layers, or keep one draw with cache()."
        )
    return first


def _by_class(y: Nested, class_weight: ClassWeight) -> np.ndarray:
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


def split_examples(
    model: keras.Model,
    given: Examples,
    class_weight: ClassWeight | None,
    validation_data: Nested,
    share: float,
) -> tuple[Examples, Examples | None]:
    """The training and the validation rows. As in Keras, a ``share`` takes the last rows."""
    if share:
        between("validation_split", share, 0, 1)
        if validation_data is not None or isinstance(given.x, tf.data.Dataset):
            raise ValueError("validation_split needs arrays, and no validation_data beside it.")
        x, y, weights = weighted_examples(model, *given)
        whole = Examples(x, y, None if given.weights is None else weights)
        rows = len(keras.tree.flatten(x)[0])
        if not 0 < (cut := int(rows * (1 - share))) < rows:
            raise ValueError(f"validation_split={share} leaves no rows on one side of {rows}.")
        given, validation_data = (
            keras.tree.map_structure(itemgetter(part), whole, none_is_leaf=False)
            for part in (slice(cut), slice(cut, None))
        )
    training = weighted_examples(model, *given, class_weight)
    if validation_data is None:
        return training, None
    if isinstance(validation_data, tf.data.Dataset):
        validation_data = validation_data, None
    if not isinstance(validation_data, tuple | list) or len(validation_data) not in (2, 3):
        raise ValueError("validation_data must be (x, y), (x, y, sample_weight) or a Dataset.")
    try:
        return training, weighted_examples(model, *validation_data)
    except (TypeError, ValueError) as error:
        raise type(error)(f"In validation_data: {error}") from None


def _stack_rows(value: Nested, tensors: Nested) -> Nested:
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

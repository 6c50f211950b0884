"""A Keras model and its data as an objective: inference mode, regularisers included."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from secondorder.optim import blas
from secondorder.optim.arrays import precision
from secondorder.optim.losses import Loss
from secondorder.optim.objective import Objective, Parts, Tensor, weakly


class Data(NamedTuple):
    x: Any
    y: Any
    frozen: list[Tensor]

    @property
    def rows(self) -> int:
        return int(tf.nest.flatten(self.x)[0].shape[0])


@contextmanager
def floatx(dtype: str) -> Iterator[None]:
    """Make ``dtype`` the precision of whatever Keras creates without being told one."""
    before = keras.config.floatx()
    keras.config.set_floatx(dtype)
    try:
        yield
    finally:
        keras.config.set_floatx(before)


def sum_over_chunks(function: Callable[[Any], Any], arrays: Any, chunk_size: int | None) -> Any:
    """Add up ``function`` over consecutive rows, holding one chunk's activations at a time."""
    rows = tf.nest.flatten(arrays)[0].shape[0]
    if chunk_size is None or chunk_size >= rows:
        return function(arrays)

    def chunk(start: Any, size: int) -> Any:
        def cut(array: Tensor) -> Tensor:
            return tf.slice(array, [start] + [0] * (array.shape.rank - 1), [size, *array.shape[1:]])

        return function(tf.nest.map_structure(cut, arrays))

    # The first chunk takes the remainder, so that all the others share one static shape.
    first = rows % chunk_size or chunk_size
    return tf.while_loop(
        lambda start, _: start < rows,
        lambda start, total: (
            start + chunk_size,
            tf.nest.map_structure(tf.add, total, chunk(start, chunk_size)),
        ),
        (tf.constant(first), chunk(0, first)),
        parallel_iterations=1,
    )[1]


class ModelObjective(Objective):
    """The loss that ``model.evaluate`` reports, as a function of the trainable weights."""

    def __init__(
        self, model: keras.Model, losses: Any, chunk_size: int | None, rows: int = 0
    ) -> None:
        super().__init__([v.shape for v in model.trainable_variables], precision(model))
        self._model = weakly(model)
        self.losses = losses
        self.chunk_size = chunk_size
        self._blas_stack = blas.worthwhile(model, self.dtype, min(rows, chunk_size or rows))
        self.compilable = self._blas_stack is None

    @property
    def model(self) -> keras.Model:
        return self._model()

    def data(self, x: Any, y: Any) -> Data:
        """Put checked arrays on the device. Integer inputs, such as tokens, are not rounded."""
        declared = getattr(self.model, "inputs", None)
        whole = not declared or any("float" not in tensor.dtype for tensor in declared)

        def convert(array: Any, keep_integers: bool) -> Tensor:
            if keep_integers and array.dtype.kind in "iu" and array.max() > 2**24:
                return tf.constant(array, "int64")
            return tf.constant(array.astype(self.dtype, copy=False))

        return Data(
            tf.nest.map_structure(lambda array: convert(array, whole), x),
            tf.nest.map_structure(lambda array: convert(array, False), y),
            [tf.convert_to_tensor(v) for v in self.model.non_trainable_variables],
        )

    def scope(self, parts: Parts, data: Data) -> Any:
        """A scope in which the model computes with ``parts`` and its own weights stay untouched."""
        model = self.model
        variables = [*model.trainable_variables, *model.non_trainable_variables]
        mapping = list(zip(variables, [*parts, *data.frozen], strict=True))
        return keras.StatelessScope(mapping, collect_losses=True)

    def _forward(self, x: Any) -> Any:
        if self._blas_stack:
            return blas.forward(self._blas_stack, tf.nest.flatten(x)[0])
        model = self.model
        inputs = getattr(model, "inputs", None)
        rounds = self.dtype == "float64" and inputs and all(t.dtype == "float32" for t in inputs)
        if rounds and type(model).call.__module__.startswith("keras."):
            # keras.Input is float32 unless told otherwise. A bare Function skips that rounding.
            if isinstance(x, Mapping):
                by_key = isinstance(model.input, Mapping)
                x = x if by_key else [x[tensor.name] for tensor in model.inputs]
            outputs = model.outputs[0] if isinstance(model, keras.Sequential) else model.output
            return keras.Function(inputs, outputs)(tf.nest.flatten(x))
        return model(x, training=False)

    def _pairs(self, y: Any, outputs: Any) -> list[tuple[Loss, Tensor, Tensor]]:
        """Match losses, targets and outputs: dicts by name, anything else by position."""
        if isinstance(outputs, Mapping):
            names = sorted(outputs)
        else:
            names = list(getattr(self.model, "output_names", None) or [])
        flat = tf.nest.flatten(outputs)

        def ordered(what: str, value: Any) -> list[Any]:
            if isinstance(value, Mapping):
                if sorted(value) != sorted(names):
                    raise ValueError(
                        f"{what} has the keys {sorted(value)}; the outputs are {names}."
                    )
                return [value[name] for name in names]
            items = tf.nest.flatten(value)
            if len(items) != len(flat):
                raise ValueError(f"{what} has {len(items)} entries for {len(flat)} model outputs.")
            return items

        one = isinstance(self.losses, Loss)
        losses = [self.losses] * len(flat) if one else ordered("loss", self.losses)
        return list(zip(losses, ordered("y", y), flat, strict=True))

    def _terms(self, parts: Parts, data: Data, x: Any, y: Any) -> tuple[Tensor, Tensor]:
        """Sums and their divisors over some rows: one pair per output, and one for regularisers."""
        model = self.model
        chunked = self.chunk_size is not None and self.chunk_size < data.rows
        with floatx(self.dtype), self.scope(parts, data):
            pairs = self._pairs(y, self._forward(x))
            sums, counts = [], []
            for loss, target, output in pairs:
                total, count = loss.terms(target, _cast(output, self.dtype), chunked)
                sums.append(total)
                counts.append(tf.zeros_like(count) if loss.summed else count)
            if penalties := [tf.reduce_sum(tf.cast(p, self.dtype)) for p in model.losses]:
                rows = tf.constant(tf.nest.flatten(x)[0].shape[0], self.dtype)
                sums.append(rows * tf.add_n(penalties))
                counts.append(rows)
        return tf.stack(sums), tf.stack(counts)

    def _totals(self, parts: Parts, data: Data) -> tuple[Tensor, Tensor]:
        sums, counts = sum_over_chunks(
            lambda rows: self._terms(parts, data, *rows), (data.x, data.y), self.chunk_size
        )
        return sums, tf.maximum(counts, 1)

    def _value(self, parts: Parts, data: Data) -> Tensor:
        sums, divisors = self._totals(parts, data)
        return tf.reduce_sum(sums / divisors)

    def _value_and_gradient(self, parts: Parts, data: Data) -> tuple[Tensor, list[Tensor]]:
        whole = self.chunk_size is None or self.chunk_size >= data.rows
        # Divisors depend on shapes and masks alone, so the compiler drops this pass's arithmetic.
        divisors = None if whole else self._totals(parts, data)[1]

        def share(rows: Any) -> tuple[Tensor, list[Tensor]]:
            with tf.GradientTape(watch_accessed_variables=False) as tape:
                tape.watch(parts)
                sums, counts = self._terms(parts, data, *rows)
                loss = tf.reduce_sum(sums / (tf.maximum(counts, 1) if whole else divisors))
            gradient = tape.gradient(loss, parts, unconnected_gradients="zero")
            return loss, [tf.convert_to_tensor(g) for g in gradient]

        return sum_over_chunks(share, (data.x, data.y), self.chunk_size)

    def check(self, y: Any, data: Data) -> None:
        """Raise on labels out of range, and warn where a float64 model computes in float32."""
        if any(loss.sparse for loss in tf.nest.flatten(self.losses)):
            outputs = self.model(tf.nest.map_structure(lambda array: array[:1], data.x))
            for loss, target, output in self._pairs(y, outputs):
                if loss.sparse:
                    loss.check_labels(target, output.shape[-1])
        if self.dtype == "float64":
            layers = self.model._flatten_layers(include_self=not hasattr(self.model, "inputs"))
            coarse = [
                layer.name
                for layer in layers
                if layer.compute_dtype != "float64"
                and not isinstance(layer, keras.layers.InputLayer | keras.Sequential)
            ]
            if coarse:
                warnings.warn(
                    f"The weights are float64, but {coarse} round to a lower precision. Call "
                    "keras.config.set_dtype_policy('float64') before building the model.",
                    stacklevel=3,
                )


def _cast(output: Tensor, dtype: str) -> Tensor:
    """Cast only where needed: Keras hangs logits and masks on the output tensor itself."""
    return output if output.dtype == dtype else tf.cast(output, dtype)

"""Keras losses, evaluated in the model's precision and as sums that add up over chunks."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import keras
import numpy as np
import tensorflow as tf

from secondorder.optim.objectives.function import Nested
from secondorder.optim.ops import Tensor

OneLoss = str | Callable[[Tensor, Tensor], Tensor]
Losses = OneLoss | Sequence[OneLoss] | Mapping[str, OneLoss]
# Outside these bounds on its targets, a loss has no minimum, or a meaningless one.
TARGET_RANGES = {
    **dict.fromkeys(["binary_crossentropy", "binary_focal_crossentropy", "kl_divergence"], (0, 1)),
    **dict.fromkeys(["categorical_crossentropy", "categorical_focal_crossentropy"], (0, math.inf)),
    **dict.fromkeys(["poisson", "mean_squared_logarithmic_error"], (0, math.inf)),
    **dict.fromkeys(["hinge", "squared_hinge"], (-1, 1)),
    **dict.fromkeys(["categorical_hinge", "dice", "tversky"], (0, 1)),
}


class Loss:
    """One output's loss. Calling a Keras loss object would round through its own dtype."""

    def __init__(self, loss: OneLoss) -> None:
        try:
            found = keras.losses.get(loss)
        except (TypeError, ValueError):
            found = None
        if isinstance(found, type):
            found = found()
        if not callable(found):
            raise ValueError(
                f"Unknown loss {loss!r}. Pass a Keras loss, a function of (y_true, y_pred), or a "
                "name such as 'mse', 'binary_crossentropy' or 'sparse_categorical_crossentropy'."
            )
        # A loss object with its own __call__ is a function that reduces its values itself.
        is_object = type(found).__call__ is keras.losses.Loss.__call__
        self._function = found.call if is_object else found
        self.reduction = found.reduction if is_object else "mean"
        inner = getattr(found, "fn", found)
        self.name = getattr(inner, "__name__", type(inner).__name__)
        self.options = found.get_config() if is_object else {}
        self.sparse = self.name == "sparse_categorical_crossentropy"
        self._shape_bound = getattr(inner, "__module__", "").startswith("keras.")
        # Keras' own code, as a mean, with none of the options that change what it computes.
        self.is_plain = (
            self._shape_bound
            and found.__module__.startswith("keras.")
            and self.reduction in ("mean", "sum_over_batch_size")
            and not self.options.get("label_smoothing")
            and self.options.get("ignore_class") is None
            and self.options.get("axis", -1) == -1
        )

    @property
    def has_labels(self) -> bool:
        return self.sparse or (self._shape_bound and self.name in TARGET_RANGES)

    def check_labels(self, y: np.ndarray, classes: int) -> None:
        if self.options.get("ignore_class") is not None:
            y = y[y != self.options["ignore_class"]]
        most = classes - 1 if self.options.get("axis", -1) == -1 else math.inf
        low, high = (0, most) if self.sparse else TARGET_RANGES[self.name]
        slack = 1e-6  # for probabilities that were rounded
        if ((y < low - slack) | (y > high + slack)).any() or (self.sparse and (y % 1).any()):
            raise ValueError(
                f"{self.name} needs {'whole labels' if self.sparse else 'targets'} from {low} to "
                f"{high}, but y runs from {y.min()} to {y.max()}."
            )

    def _align(self, y: Tensor, output: Tensor) -> tuple[Tensor, Tensor]:
        """Let (n,) stand for (n, 1), and refuse every shape that would broadcast."""
        have, want = tuple(y.shape), tuple(output.shape)
        if self.sparse:
            if have in (want[:-1], (*want[:-1], 1)) or self.options.get("axis", -1) != -1:
                return y, output
        elif (*have, 1) == want:
            return y[..., None], output
        elif have == (*want, 1):
            return y, output[..., None]
        elif have == want and len(have) == 1:
            return y[:, None], output[:, None]
        # A user's own loss may take extra columns, and CTC takes label sequences.
        elif have == want or self.name == "ctc" or (not self._shape_bound and len(have) > 1):
            return y, output
        advice = (
            "For one-hot labels use categorical_crossentropy."
            if self.sparse
            else "For integer labels use sparse_categorical_crossentropy."
        )
        raise ValueError(
            f"Each row of y has shape {have[1:]}, but the model's output has {want[1:]}, which "
            f"{self.name} cannot compare. {advice}"
        )

    def _values(self, y: Tensor, output: Tensor) -> Tensor:
        y, aligned = self._align(y, output)
        # Keras finds the logits only if the activation is the very last operation. Without them it
        # clips the probabilities, and a saturated output gets no gradient.
        activation = _activation_behind(output)
        if activation and activation is not aligned.op and "crossentropy" in self.name:
            logits = tf.reshape(tf.cast(activation.inputs[0], output.dtype), tf.shape(aligned))
            if activation.type == "Sigmoid":
                aligned = tf.sigmoid(logits)
            elif aligned is output:
                aligned = tf.nn.softmax(logits)
        return tf.convert_to_tensor(self._function(y, aligned))

    def residuals(self, y: Tensor, output: Tensor, weights: Tensor | None) -> Tensor:
        """The tensor whose squares add up to a plain mean squared error."""
        y, output = self._align(y, tf.cast(output, y.dtype))
        errors = (output - y) / y.shape.num_elements() ** 0.5
        return errors if weights is None else errors * _leading(weights, y, "sample_weight") ** 0.5

    def terms(
        self,
        y: Tensor,
        output: Tensor,
        weights: Tensor | None,
        dtype: str,
        by_row: bool,
        constant: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """The weighted sum of the loss's unmasked terms, and its divisor, which is 0 for none.

        With a ``constant``, every row predicts that in place of its output.
        """
        masks = [getattr(output, "_keras_mask", None)]
        if constant is not None:
            output = tf.broadcast_to(constant, tf.shape(output))
        # Cast only where needed: Keras hangs the logits on the output tensor itself.
        output = output if output.dtype == dtype else tf.cast(output, dtype)
        values = self._values(y, output)
        if (by_row or weights is not None) and tuple(values.shape[:1]) != tuple(output.shape[:1]):
            option = "chunk_size" if by_row else "Weighting rows"
            raise ValueError(f"{option} needs a loss with a value per row; {self.name} has none.")
        masks.append(getattr(values, "_keras_mask", None))
        values = tf.cast(values, dtype)
        count = tf.cast(tf.size(values), dtype)
        if weights is not None:
            weights = _leading(weights, values, "sample_weight")
            values *= weights
        masks = [mask for mask in masks if mask is not None]
        if masks and values.shape.rank:
            masks = [_leading(mask, values, "The mask") for mask in masks]
            keep = tf.reduce_all([tf.broadcast_to(mask, tf.shape(values)) for mask in masks], 0)
            values = tf.where(keep, values, tf.zeros_like(values))
            count = tf.reduce_sum(tf.cast(keep, dtype))
            weights = None if weights is None else weights * tf.cast(keep, dtype)
        if self.reduction == "mean_with_sample_weight" and weights is not None:
            count = tf.reduce_sum(weights)
        return tf.reduce_sum(values), tf.zeros_like(count) if self.reduction == "sum" else count


def _leading(array: Tensor, values: Tensor, name: str) -> Tensor:
    """Reshape weights or a mask so that their axes meet the first axes of a loss's values."""
    shape, rank = list(array.shape), values.shape.rank
    fitted = [*shape, *[1] * rank][:rank]
    if any(n != 1 for n in shape[rank:]) or any(
        n not in (1, m) for n, m in zip(fitted, values.shape, strict=True)
    ):
        raise ValueError(
            f"{name} has the shape {tuple(shape)}, but the loss has values of shape {values.shape}."
        )
    return tf.reshape(array, fitted)


def _activation_behind(output: Tensor) -> tf.Operation | None:
    """The graph's sigmoid or softmax whose values an output holds in their order, if any."""
    op = output.op if tf.is_symbolic_tensor(output) else None
    if op is None or op.type in ("Sigmoid", "Softmax"):
        return op
    if op.type not in ("Reshape", "Squeeze", "ExpandDims", "Identity", "Cast", "StridedSlice"):
        return None
    source = op.inputs[0]
    if op.type == "StridedSlice":  # only the kind that drops a last axis of one, as in p[:, 0]
        forwards = (tf.get_static_value(op.inputs[3]) == 1).all()
        if not forwards or source.shape != (*output.shape, 1):
            return None
    found = _activation_behind(source)
    mixes_rows = found and found.type == "Softmax" and source.shape[-1:] != output.shape[-1:]
    return None if mixes_rows else found


def logits_behind(output: Tensor) -> Tensor | None:
    activation = _activation_behind(output)
    return activation.inputs[0] if activation else None


@dataclass(frozen=True)
class Criterion:
    """The losses of a model's outputs, and their factors. Each is one for all, a list or a dict."""

    losses: Nested
    factors: Nested = 1.0

    @classmethod
    def of(cls, loss: Losses, factors: Nested = None) -> "Criterion":
        return cls(tf.nest.map_structure(Loss, loss), 1.0 if factors is None else factors)

    def match(
        self, y: Nested, weights: Nested, outputs: Nested, names: Sequence[str] | None
    ) -> list[tuple[Loss, float, Tensor, Tensor | None, Tensor]]:
        """Each output's loss, factor, target and weights, and itself. Dicts go by name."""
        names = sorted(outputs) if isinstance(outputs, Mapping) else list(names or [])
        flat = tf.nest.flatten(outputs)

        def ordered(what: str, value: Nested, shared: bool = True) -> list[Nested]:
            if isinstance(value, Mapping):
                if sorted(value) != sorted(names):
                    raise ValueError(
                        f"{what} has the keys {sorted(value)}; the outputs are {names}."
                    )
                return [value[name] for name in names]
            if shared and not tf.nest.is_nested(value):
                return [value] * len(flat)
            items = tf.nest.flatten(value)
            if len(items) != len(flat):
                raise ValueError(f"{what} has {len(items)} entries for {len(flat)} model outputs.")
            return items

        factors = self.factors
        if isinstance(factors, Mapping):
            factors = dict.fromkeys(names, 1.0) | dict(factors)
        return list(
            zip(
                ordered("loss", self.losses),
                map(float, ordered("loss_weights", factors)),
                ordered("y", y, shared=False),
                ordered("sample_weight", weights if tf.nest.flatten(weights) else None),
                flat,
                strict=True,
            )
        )


def choose_criterion(model: keras.Model, loss: Losses | None, x: Nested) -> Criterion | None:
    """The loss to minimise, by default the compiled one. None stands for ``model.compute_loss``."""

    def overrides(name: str) -> bool:
        return not getattr(model, name).__module__.startswith("keras.")

    if loss is not None and loss != "compiled":
        return Criterion.of(loss)
    if overrides("compute_loss"):
        return None
    if loss is None and (overrides("train_step") or overrides("test_step")):
        raise ValueError(
            "The model has its own train_step or test_step, which fit cannot follow. Put its loss "
            "in compute_loss, or name a loss: loss='compiled' is the one given to compile."
        )
    if not model.compiled and loss is not None:
        raise ValueError("loss='compiled' needs a compiled model: call model.compile first.")
    if not model.compiled:
        return Criterion.of("mse")
    if model.loss is None:  # what the layers add is then the whole loss, if they add any
        model(tf.nest.map_structure(lambda array: array[:1], x))
        regularisers = sum(v.regularizer is not None for v in model.trainable_weights)
        return None if len(model.losses) > regularisers else Criterion.of("mse")
    if isinstance(model.loss, dict) and len(model.loss) < len(getattr(model, "outputs", [])):
        return None
    try:
        return Criterion.of(model.loss, model._compile_config.config["loss_weights"])
    except ValueError:  # no loss for some output, or a name that only compile() knows
        return None

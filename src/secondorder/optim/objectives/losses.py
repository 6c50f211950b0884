"""Keras losses, evaluated in the model's precision and as sums that add up over chunks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf

from secondorder.optim.ops import Tensor

OneLoss = str | Callable[[Tensor, Tensor], Tensor]
Losses = OneLoss | Sequence[OneLoss] | Mapping[str, OneLoss]


class Loss:
    """One output's loss. Calling a Keras loss object would round through its own dtype."""

    def __init__(self, loss: Any) -> None:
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
        is_object = isinstance(found, keras.losses.Loss)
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

    def check_labels(self, y: Any, classes: int) -> None:
        ignores = self.options.get("ignore_class") is not None
        labels = y[y != self.options["ignore_class"]] if ignores else y
        if self.options.get("axis", -1) == -1 and (
            (labels < 0).any() or (labels >= classes).any() or (labels % 1 != 0).any()
        ):
            raise ValueError(
                f"{self.name} needs whole labels from 0 to {classes - 1}; "
                f"y runs from {labels.min()} to {labels.max()}."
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
        raise ValueError(
            f"Each row of y has shape {have[1:]}, but the model's output has {want[1:]}, which "
            f"{self.name} cannot compare. For integer labels use sparse_categorical_crossentropy."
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


def _activation_behind(output: Tensor) -> Any:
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

    losses: Any
    factors: Any = 1.0

    @classmethod
    def of(cls, loss: Losses, factors: Any = None) -> "Criterion":
        return cls(tf.nest.map_structure(Loss, loss), 1.0 if factors is None else factors)

    @property
    def is_plain_mse(self) -> bool:
        return all(factor == 1 for factor in tf.nest.flatten(self.factors)) and all(
            loss.name == "mean_squared_error" and loss.reduction != "sum"
            for loss in tf.nest.flatten(self.losses)
        )

    def match(
        self, y: Any, weights: Any, outputs: Any, names: Sequence[str] | None
    ) -> list[tuple[Loss, float, Any, Any, Tensor]]:
        """Each output's loss, factor, target and weights, and itself. Dicts go by name."""
        names = sorted(outputs) if isinstance(outputs, Mapping) else list(names or [])
        flat = tf.nest.flatten(outputs)

        def ordered(what: str, value: Any, shared: bool = True) -> list[Any]:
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

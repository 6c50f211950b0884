"""Where ``fit`` would not do what a Keras user expects, choose as Keras does, or warn."""

import warnings
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from secondorder.optim.objectives.losses import Criterion, Losses


def _warn(text: str) -> None:
    warnings.warn(text, stacklevel=4)  # the user's call


def _overrides(model: keras.Model, name: str) -> bool:
    return not getattr(model, name).__module__.startswith("keras.")


def _compiled_criterion(model: keras.Model) -> Criterion | None:
    """What ``compile`` was given, or None where only ``compute_loss`` knows the loss."""
    if _overrides(model, "compute_loss"):
        return None
    loss = model.loss
    if isinstance(loss, dict) and len(loss) < len(getattr(model, "outputs", None) or loss):
        return None
    try:
        return Criterion.of(loss, model._compile_config.config["loss_weights"])
    except ValueError:  # no loss for some output, or a name that only compile() knows
        return None


def choose_criterion(model: keras.Model, loss: Losses | None) -> Criterion | None:
    """The loss to minimise. None stands for the model's own ``compute_loss``."""
    has_own = model.compiled or _overrides(model, "compute_loss")
    if isinstance(loss, str) and loss == "compiled":
        if not has_own:
            raise ValueError("loss='compiled' needs a compiled model: call model.compile first.")
        if _overrides(model, "test_step") and not _overrides(model, "compute_loss"):
            _warn(
                "The model has its own test_step, which loss='compiled' cannot follow. It "
                "minimises what compute_loss returns; put the model's loss there."
            )
        return _compiled_criterion(model)
    if loss is None and has_own:
        own = _compiled_criterion(model)
        if not (own and own.is_plain_mse):
            _warn(
                "The model has a loss of its own, but fit minimises the MSE unless it is told "
                'otherwise. Pass loss="compiled" for what model.evaluate reports, or loss="mse".'
            )
    return Criterion.of("mse" if loss is None else loss)


def _never_saw_data(layer: Any) -> bool:
    if isinstance(layer, keras.layers.BatchNormalization) and layer.built:
        mean, variance = layer.moving_mean, layer.moving_variance
    elif isinstance(layer, keras.layers.Normalization) and hasattr(layer, "adapt_mean"):
        mean, variance = layer.adapt_mean, layer.adapt_variance
    else:
        return False
    return not np.any(mean.numpy()) and bool(np.all(variance.numpy() == 1))


def warn_about_layers(model: keras.Model, dtype: str, inputs_round: bool = False) -> None:
    """``inputs_round``: whether the model is called as it is, with the dtype of its Input."""
    containers = keras.layers.InputLayer | keras.Sequential
    layers = model._flatten_layers(include_self=not hasattr(model, "inputs"))
    layers = [layer for layer in layers if not isinstance(layer, containers)]
    if half := [layer.name for layer in layers if "float16" in layer.compute_dtype]:
        _warn(
            f"The layers {half} compute in 16 bits (mixed precision), which is too coarse for a "
            "line search and has no loss scaling here. Call "
            "keras.config.set_dtype_policy('float32') before building the model."
        )
    elif dtype == "float64":
        coarse = [layer.name for layer in layers if layer.compute_dtype != "float64"]
        inputs = tf.nest.flatten(getattr(model, "inputs", None) or []) if inputs_round else []
        if coarse := coarse + [tensor.name for tensor in inputs if tensor.dtype == "float32"]:
            _warn(
                f"The weights are float64, but {coarse} round to a lower precision. Call "
                "keras.config.set_dtype_policy('float64') before building the model, and give "
                "keras.Input dtype='float64'."
            )
    if blank := [layer.name for layer in layers if _never_saw_data(layer)]:
        _warn(
            f"The layers {blank} never saw data, and in inference mode they do not normalise. "
            "Train a BatchNormalization with model.fit first, or use LayerNormalization. Call "
            "adapt() on a Normalization."
        )

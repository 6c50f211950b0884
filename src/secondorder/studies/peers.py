"""SciPy's optimisers on the same dense least-squares problems, in float64.

Each stops once its loss reaches ``target`` or its gradients are spent, and reports like ``so.fit``.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import scipy.optimize

from secondorder.models.dense import Stack, Weights

if TYPE_CHECKING:
    import keras

Gradient = Callable[[np.ndarray], tuple[float, np.ndarray]]


@dataclass(frozen=True)
class PeerResult:
    x: np.ndarray
    history: pd.DataFrame  # gradients, CPU seconds and loss: the start, then a row an iteration


def flatten(weights: Weights) -> np.ndarray:
    return np.concatenate([np.ravel(w) for w in weights])


def unflatten(flat: np.ndarray, like: Weights) -> Weights:
    pieces = np.split(flat, np.cumsum([w.size for w in like])[:-1])
    return [piece.reshape(w.shape) for piece, w in zip(pieces, like, strict=True)]


def numpy_gradient(stack: Stack, like: Weights, x: np.ndarray, y: np.ndarray) -> Gradient:
    """Backpropagation by hand, on BLAS."""
    if stack.leak:
        raise ValueError("The NumPy gradient covers plain tanh networks only.")
    stride = 1 + stack.bias

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = unflatten(flat, like)
        kernels, inputs = weights[::stride], [x]
        for i, kernel in enumerate(kernels):
            z = inputs[-1] @ kernel
            if stack.bias:
                z += weights[2 * i + 1]
            inputs.append(np.tanh(z, out=z) if i < len(kernels) - 1 else z)
        delta = inputs.pop()
        delta -= y
        loss = float(np.vdot(delta, delta)) / delta.size
        delta *= 2 / delta.size
        gradient: Weights = []
        for i in reversed(range(len(kernels))):
            gradient[:0] = [inputs[i].T @ delta, *([delta.sum(0)] if stack.bias else [])]
            if i:
                delta = delta @ kernels[i].T
                delta *= 1 - inputs[i] ** 2
        return loss, flatten(gradient)

    return loss_and_gradient


def bridged_gradient(model: "keras.Model", like: Weights, x: np.ndarray, y: np.ndarray) -> Gradient:
    """The dissertation's route: copy SciPy's vector into a Keras model, and its gradient back."""
    import tensorflow as tf

    inputs, targets = tf.constant(x), tf.constant(y)

    @tf.function(autograph=False)
    def evaluate() -> tuple[tf.Tensor, list[tf.Tensor]]:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(model(inputs) - targets))
        return loss, tape.gradient(loss, model.trainable_variables)

    traced = evaluate.get_concrete_function()  # or TensorFlow warns of retracing in a sweep

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        model.set_weights(unflatten(flat, like))
        loss, gradient = traced()
        return float(loss), flatten([g.numpy() for g in gradient])

    return loss_and_gradient


def scipy_minimize(
    method: str,
    gradient: Gradient,
    start: Weights,
    max_gradients: float = np.inf,
    target: float = -np.inf,
    **options: float,
) -> PeerResult:
    """SciPy's "CG" or "L-BFGS-B". Its own stopping tests are off unless ``options`` set them."""
    best = flatten(start)
    rows = [(0, 0.0, gradient(best)[0])]
    clock, calls = time.process_time(), 0

    def counted(flat: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal calls
        calls += 1
        return gradient(flat)

    def log(intermediate_result: scipy.optimize.OptimizeResult) -> None:
        nonlocal best
        if calls <= max_gradients:
            best = intermediate_result.x.copy()
            rows.append((calls, time.process_time() - clock, float(intermediate_result.fun)))
        if calls >= max_gradients or intermediate_result.fun <= target:
            raise StopIteration

    off = {"gtol": 0, "maxiter": 10**9} | ({} if method == "CG" else {"ftol": 0, "maxfun": 10**9})
    scipy.optimize.minimize(
        counted, best, jac=True, method=method, callback=log, options=off | options
    )
    return PeerResult(best, pd.DataFrame(rows, columns=["gradients", "seconds", "loss"]))

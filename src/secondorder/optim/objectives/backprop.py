"""Backpropagation in NumPy, for the plainest networks with the commonest losses.

Tracing such a network takes longer than training it, and calling its graph costs more than its
arithmetic. Whatever is not recognised here exactly goes through TensorFlow.
"""

from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise

import keras
import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, log_softmax

from secondorder.optim.objectives.arrays import Examples
from secondorder.optim.objectives.losses import Criterion, Loss
from secondorder.optim.objectives.stack import NotAStack, dense_stack

Array = np.ndarray
_LINEAR, _SIGMOID = keras.activations.linear, keras.activations.sigmoid
# Each activation, which may overwrite its argument, and its derivative in terms of its value.
ACTIVATIONS: dict[object, tuple[Callable[[Array], Array], Callable[[Array], Array]]] = {
    _LINEAR: (lambda z: z, np.ones_like),
    _SIGMOID: (lambda z: expit(z, out=z), lambda a: a - a * a),
    keras.activations.tanh: (lambda z: np.tanh(z, out=z), lambda a: 1 - a * a),
    keras.activations.relu: (lambda z: np.maximum(z, 0, out=z), lambda a: (a > 0).astype(a.dtype)),
}
# The last activation that each cross-entropy expects, unless it takes logits.
CROSS_ENTROPIES = {
    "binary_crossentropy": _SIGMOID,
    "categorical_crossentropy": keras.activations.softmax,
    "sparse_categorical_crossentropy": keras.activations.softmax,
}


class Backprop:
    """The loss of a stack of Dense layers, as a function of its weights in one vector."""

    def __init__(
        self, layers: list[keras.layers.Dense], loss: Loss, x: Array, y: Array, weights: Array | int
    ) -> None:
        self.x, self.y, self.dtype = x, y, x.dtype
        self.activations = [layer.activation for layer in layers]
        self.has_kinks = keras.activations.relu in self.activations
        self.link = CROSS_ENTROPIES.get(loss.name)
        self.biased = [layer.use_bias for layer in layers]
        # A kernel and its bias lie side by side in the vector, so they form one matrix.
        self.shapes = [(layer.kernel.shape[0] + layer.use_bias, layer.units) for layer in layers]
        self.bounds = list(pairwise(accumulate((a * b for a, b in self.shapes), initial=0)))
        terms = len(y) if self.link is keras.activations.softmax else y.size
        self.share = np.asarray(weights / terms, self.dtype)  # of each term in the loss
        variables = [variable for layer in layers for variable in layer.trainable_variables]
        decays = [v.regularizer.l2 if v.regularizer else 0 for v in variables]
        sizes = [int(np.prod(v.shape)) for v in variables]
        self.decay = np.repeat(np.array(decays, self.dtype), sizes) if any(decays) else None

    def _matrices(self, w: Array) -> list[Array]:
        return [w[a:b].reshape(s) for (a, b), s in zip(self.bounds, self.shapes, strict=True)]

    def _forward(self, w: ArrayLike) -> tuple[list[Array], list[Array], Array]:
        """Each layer's kernel and input, and the last layer's output before its activation."""
        kernels: list[Array] = []
        inputs, z = [], self.x
        for i, matrix in enumerate(self._matrices(np.asarray(w))):
            inputs.append(ACTIVATIONS[self.activations[i - 1]][0](z) if i else z)
            kernels.append(matrix[:-1] if self.biased[i] else matrix)
            z = inputs[i] @ kernels[i]
            if self.biased[i]:
                z += matrix[-1]
        return kernels, inputs, z

    def _backward(
        self,
        kernels: list[Array],
        inputs: list[Array],
        signal: Array,
        kept: list[Array] | None = None,
    ) -> Array:
        """The gradient. Each layer's signal is appended to ``kept``, if that is a list."""
        gradient = np.empty(self.bounds[-1][1], self.dtype)
        for i, matrix in reversed(list(enumerate(self._matrices(gradient)))):
            if kept is not None:
                kept.append(signal)
            np.matmul(inputs[i].T, signal, out=matrix[: len(kernels[i])])
            if self.biased[i]:
                np.matmul(np.ones(len(signal), self.dtype), signal, out=matrix[-1])
            if i:
                signal = np.dot(signal, kernels[i].T)
                signal *= ACTIVATIONS[self.activations[i - 1]][1](inputs[i])
        return gradient

    def _loss(self, w: Array, z: Array) -> tuple[np.floating, Array]:
        """The loss, and its derivative in ``z``."""
        y, share, last = self.y, self.share, self.activations[-1]
        if self.link is _SIGMOID:
            loss = (share * (np.logaddexp(0, z) - y * z)).sum()
            signal = share * (expit(z) - y)
        elif self.link:
            logs = log_softmax(z, 1)
            loss = (share * y * -logs).sum()
            signal = share * (np.exp(logs) * y.sum(1, keepdims=True) - y)
        else:
            output = ACTIVATIONS[last][0](z)
            error = output - y
            signal = 2 * share * error
            loss = np.multiply(signal, error, out=error).sum() / 2
            if last is not _LINEAR:
                signal *= ACTIVATIONS[last][1](output)
        return (loss if self.decay is None else loss + np.dot(self.decay * w, w)), signal

    def value(self, w: ArrayLike) -> tuple[np.floating]:
        return self._loss(np.asarray(w), self._forward(w)[2])[:1]

    def gradient(self, w: Array) -> tuple[np.floating, Array]:
        kernels, inputs, z = self._forward(w)
        loss, signal = self._loss(w, z)
        gradient = self._backward(kernels, inputs, signal)
        return loss, gradient if self.decay is None else gradient + 2 * self.decay * w

    def probe(self, w: ArrayLike, seed: int) -> tuple[Array]:
        """A random vector whose covariance is the Gauss-Newton matrix."""
        kernels, inputs, z = self._forward(w)
        coins = np.random.default_rng(seed).integers(0, 2, z.shape, "int8")
        signal = np.sqrt(self.share) * (2 * coins - 1)
        if self.link is _SIGMOID:
            signal *= np.sqrt(expit(z) * expit(-z))
        elif self.link:
            chances = np.exp(log_softmax(z, 1))
            signal *= np.sqrt(chances)
            signal -= chances * signal.sum(1, keepdims=True)
        else:
            activate, slope = ACTIVATIONS[self.activations[-1]]
            signal *= 2**0.5 * slope(activate(z))
        return (self._backward(kernels, inputs, signal),)

    def residuals(self, w: Array) -> list[Array]:
        """The terms of a mean squared error, column by column."""
        output = ACTIVATIONS[self.activations[-1]][0](self._forward(w)[2])
        return [(np.sqrt(self.share) * (output - self.y)).ravel("F")]

    def pullback(
        self, w: Array, factors: Array
    ) -> tuple[Array, dict[tuple[int, int], tuple[Array, ...]]]:
        """The gradient of ``factors`` times the residuals, and the uses of the weights."""
        kernels, inputs, z = self._forward(w)
        activate, slope = ACTIVATIONS[self.activations[-1]]
        signal = np.sqrt(self.share) * factors.reshape(z.shape, order="F") * slope(activate(z))
        signals: list[Array] = []
        gradient = self._backward(kernels, inputs, signal, signals)
        sides: list[tuple[Array, ...]] = []
        for rows, signal, biased in zip(inputs, signals[::-1], self.biased, strict=True):
            sides += [(rows, signal), (signal,)] if biased else [(rows, signal)]
        return gradient, {(i, 0): pair for i, pair in enumerate(sides)}

    def layers(self, w: ArrayLike) -> Iterator[tuple[Array, Array, Array | None]]:
        """Each layer's kernel, its input, and the slopes of its activation if it is hidden."""
        kernels, inputs, _ = self._forward(w)
        slopes = [ACTIVATIONS[f][1](a) for f, a in zip(self.activations, inputs[1:], strict=False)]
        return zip(kernels, inputs, [*slopes, None], strict=True)


def _plain_layers(model: keras.Model, dtype: str) -> list[keras.layers.Dense]:
    """The model's layers, if all that they do is known here."""
    try:
        leading, blocks = dense_stack(model)
    except NotAStack:
        return []
    layers = [block.dense for block in blocks]
    own = [id(variable) for layer in layers for variable in layer.weights]
    plain = (
        not (leading or any(block.after for block in blocks))
        and all(layer.activation in ACTIVATIONS for layer in layers[:-1])
        and all(tensor.dtype in ("float32", dtype) for tensor in getattr(model, "inputs", []))
        and all(layer.dtype_policy.name == dtype for layer in layers)
        and all(
            type(layer).__module__.startswith("keras.") and layer.activity_regularizer is None
            for layer in model._flatten_layers()
        )
        and own == [id(variable) for variable in model.trainable_variables]
        and all(type(v.regularizer) in (type(None), keras.regularizers.L2) for v in model.weights)
    )
    return layers if plain else []


def _is_known(loss: object, last: object) -> bool:
    if not isinstance(loss, Loss) or not loss.is_plain:
        return False
    if loss.name == "mean_squared_error":
        return last in ACTIVATIONS
    expected = _LINEAR if loss.options.get("from_logits") else CROSS_ENTROPIES.get(loss.name)
    return loss.name in CROSS_ENTROPIES and last is expected


def recognise(
    model: keras.Model, criterion: Criterion, examples: Examples, dtype: str
) -> Backprop | None:
    """The same loss in NumPy, where that is certain. Bad shapes are left to the general code."""
    layers, loss, (x, y, weights) = _plain_layers(model, dtype), criterion.losses, examples
    if not layers or criterion.factors != 1 or not _is_known(loss, layers[-1].activation):
        return None
    weighted = isinstance(weights, np.ndarray) and weights.ndim == 1
    if not isinstance(x, Array) or not isinstance(y, Array) or (len(weights) and not weighted):
        return None
    units, y = layers[-1].units, y[:, None] if y.ndim == 1 else y
    if x.shape[1:] != layers[0].kernel.shape[:1] or y.shape[1:] != (1 if loss.sparse else units,):
        return None
    x, y = (
        np.ascontiguousarray(a, dtype) for a in (x, y == np.arange(units) if loss.sparse else y)
    )
    return Backprop(layers, loss, x, y, weights[:, None] if weighted else 1)

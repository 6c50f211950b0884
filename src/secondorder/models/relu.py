"""ReLU networks in NumPy: their linear regions, counted exactly, and the signals inside them."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import pairwise

import numpy as np

Layers = list[tuple[np.ndarray, np.ndarray]]  # kernels and biases, from one input to one output
_exact = np.vectorize(Fraction, otypes=[object])


def evaluate(layers: Layers, x: np.ndarray) -> np.ndarray:
    z = x[:, None]
    for i, (kernel, bias) in enumerate(layers):
        z = (np.maximum(z, 0) if i else z) @ kernel + bias
    return z


def regions(layers: Layers, low: int, high: int) -> int:
    """The number of linear pieces between two inputs, in rational arithmetic."""
    x = _exact([low, high])
    layers = [(_exact(kernel), _exact(bias)) for kernel, bias in layers]
    for depth in range(1, len(layers)):
        # Between known joints each unit's input is linear, so it crosses zero at most once.
        z = evaluate(layers[:depth], x)
        piece, unit = np.nonzero(z[:-1] * z[1:] < 0)
        before, after = z[piece, unit], z[piece + 1, unit]
        x = np.unique(np.concatenate([x, x[piece] + np.diff(x)[piece] * before / (before - after)]))
    slopes = np.diff(evaluate(layers, x)[:, 0]) / np.diff(x)
    return 1 + int(np.sum(slopes[1:] != slopes[:-1]))


def parameters(layers: Layers) -> int:
    return sum(kernel.size + bias.size for kernel, bias in layers)


def interpolant(f: Callable[[np.ndarray], np.ndarray], knots: np.ndarray) -> Layers:
    """A shallow network that joins the values of ``f`` at ``knots`` by straight lines."""
    turns = np.diff(np.diff(f(knots)) / np.diff(knots), prepend=0)
    return [(np.ones((1, len(turns))), -knots[:-1]), (turns[:, None], f(knots[:1]))]


def zigzag(units: int) -> Layers:
    """A shallow network whose ``units`` + 1 pieces each map a part of [0, 1] onto all of it.

    The third unit faces left and gives the first piece its slope, which makes that piece twice as
    steep as the others. So this needs at least three units.
    """
    widths = _exact([1] + [2] * units) / (1 + 2 * units)
    slopes = _exact([(-1) ** i for i in range(units + 1)]) / widths
    facing = _exact([-1 if i == 2 else 1 for i in range(units)])
    hidden = facing[None], -facing * np.cumsum(widths)[:-1]
    kernel = np.diff(slopes)[:, None]
    return [hidden, (kernel, -evaluate([hidden, (kernel, _exact([0]))], _exact([0]))[0])]


def compose(first: Layers, second: Layers) -> Layers:
    """One network that feeds the output of ``first`` into ``second``."""
    (out, out_bias), (into, into_bias) = first[-1], second[0]
    return [*first[:-1], (out @ into, out_bias @ into + into_bias), *second[1:]]


def random_network(units: int, depth: int, rng: np.random.Generator) -> Layers:
    shapes = pairwise([1, *[units] * depth, 1])
    return [(rng.integers(-99, 100, s) / 64, rng.integers(-99, 100, s[1]) / 64) for s in shapes]


def second_moments(
    widths: Sequence[int], variance: Callable[[int, int], float], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each layer's mean squared pre-activation, and that of a unit gradient sent back to it."""
    kernels = [rng.normal(0, variance(*shape) ** 0.5, shape) for shape in pairwise(widths)]
    forward = [rng.standard_normal((64, widths[0]))]
    for kernel in kernels:
        forward.append(np.maximum(forward[-1], 0) @ kernel)
    backward = [rng.standard_normal(forward[-1].shape)]
    for kernel, z in zip(kernels[::-1], forward[-2::-1], strict=True):
        backward.insert(0, backward[0] @ kernel.T * (z > 0))
    return np.array([np.mean(z**2) for z in forward]), np.array([np.mean(g**2) for g in backward])

"""A least-squares problem, stated so that TensorFlow and JAX can both compute it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

import secondorder as so
from secondorder.models import Tensor

if TYPE_CHECKING:
    import keras


def _output_alone(library: ModuleType, points: Tensor, output: Tensor) -> Tensor:
    return output


@dataclass(frozen=True)
class Problem:
    """The mean square of u - y at the points x, or of ``operator(u, d)`` - y for an equation.

    ``d(i)`` is the derivative of u by input i, and ``d(i, i)`` the second one.
    """

    build: Callable[[], keras.Model]  # a new model at the start
    x: np.ndarray
    y: np.ndarray
    operator: Callable[[Tensor, Callable[..., Tensor]], Tensor] | None = None
    edge: np.ndarray | None = None  # points at which an equation's u is given, as a further mean
    exact: Callable[[np.ndarray], np.ndarray] | None = None  # the true u at any points
    # Makes u from the network's output, with the functions of NumPy, TensorFlow or JAX.
    solution: Callable[[ModuleType, Tensor, Tensor], Tensor] = _output_alone

    @property
    def edge_values(self) -> np.ndarray:
        assert self.exact and self.edge is not None
        return self.exact(self.edge)

    def train(self, model: keras.Model, **options: Any) -> so.Result:
        """As a user would call it, but with no gradient test."""
        options |= {"gtol": 0, "progress": False}
        if self.operator is None:
            return so.fit(model, self.x, self.y, **options)
        return so.fit_residuals(model, partial(self._residuals, model), **options)

    def _residuals(self, model: keras.Model) -> list[Tensor]:
        import tensorflow as tf

        assert self.operator
        inside = tf.constant(self.x)
        with tf.GradientTape(persistent=True) as outer:
            outer.watch(inside)
            with tf.GradientTape() as inner:
                inner.watch(inside)
                u = self.solution(tf, inside, model(inside)[:, 0])
            slopes = tf.unstack(inner.gradient(u, inside), axis=1)

        def derivative(i: int, j: int | None = None) -> Tensor:
            return slopes[i] if j is None else outer.gradient(slopes[i], inside)[:, j]

        conditions = [] if self.edge is None else [model(self.edge)[:, 0] - self.edge_values]
        return [self.operator(u, derivative) - self.y[:, 0], *conditions]

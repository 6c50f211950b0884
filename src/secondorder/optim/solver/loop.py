"""The loop that every method shares: iterate, count the cost, log it, and stop."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from secondorder.optim import ops
from secondorder.optim.objectives.function import Nested, graph
from secondorder.optim.ops import Tensor, count
from secondorder.optim.result import Stop
from secondorder.optim.solver import convergence
from secondorder.optim.solver.engine import Engine

SEGMENT = 256  # the most iterations that one call of `run` can log
_XLA_REFUSALS = (
    tf.errors.InvalidArgumentError,
    tf.errors.UnimplementedError,
    tf.errors.InternalError,
)


class Limits(NamedTuple):
    """A budget as tensors, so that changing it compiles nothing."""

    gradients: Tensor
    iterations: Tensor
    equivalent_epochs: Tensor
    gtol: Tensor
    origin: Tensor | None = None  # abs(x0), where the default test applies on top of gtol


class State(NamedTuple):
    x: Nested
    loss: Tensor
    gradient: Nested
    memory: Nested
    iterations: Tensor
    gradients: Tensor
    equivalent_epochs: Tensor
    failed_searches: Tensor
    stop: Tensor  # a Stop's code, or 0


def first_reason(*reasons: tuple[Tensor, Stop]) -> Tensor:
    if tf.executing_eagerly():
        return np.int64(next((stop.code for condition, stop in reasons if condition), 0))
    code = count(0)
    for condition, stop in reversed(reasons):
        code = ops.where(condition, count(stop.code), code)
    return code


class Loop(ABC):
    """A method's loop on an objective's graphs. It refers to no model, so it can be cached."""

    least_epochs = 2  # what one more iteration costs at the least

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.warm = engine is Engine.PYTHON
        self.start = self._start if self.warm else graph(self._start)
        self.run: Any = None if self.warm else graph(self._run, engine is Engine.XLA)

    @abstractmethod
    def begin(self, x: Tensor, data: Nested) -> tuple[Nested, Tensor, Nested, Nested, int]:
        """The first ``x``, loss, gradient and memory, and the gradients charged for them."""

    @abstractmethod
    def iterate(self, state: State, data: Nested, factors: Nested, limits: Limits) -> State: ...

    def flat(self, value: Nested) -> Tensor:
        """A state's ``x`` or ``gradient`` as one vector."""
        return value

    def adopt(self, values: Nested) -> Nested:
        """Turn a structure of arrays or tensors into the kind that this loop computes with."""
        convert = (
            (lambda value: np.asarray(value)[()])
            if self.engine is Engine.PYTHON
            else tf.convert_to_tensor
        )
        return tf.nest.map_structure(lambda v: v if v is None else convert(v), values)

    def compile(self, *arguments: Nested) -> None:
        """Compile by running no passes. If XLA refuses, a plain graph raises any real error."""
        if self.warm:
            return
        try:
            self.run(*arguments, tf.constant(0))
        except _XLA_REFUSALS:
            self.engine, self.run = Engine.GRAPH, graph(self._run)
            self.run(*arguments, tf.constant(0))
        self.warm = True

    def _test_stop(self, state: State, limits: Limits) -> State:
        spent = (
            (state.gradients >= limits.gradients)
            | (state.iterations >= limits.iterations)
            | (state.equivalent_epochs + self.least_epochs > limits.equivalent_epochs)
        )

        def settled() -> Tensor:
            x, gradient = self.flat(state.x), self.flat(state.gradient)
            return convergence.is_settled(x, state.loss, gradient, limits.origin, convergence.FLAT)

        def small() -> Tensor:
            return ops.largest(self.flat(state.gradient)) <= limits.gtol

        converged = ops.cond(limits.gtol > 0, small, lambda: np.False_)
        if limits.origin is not None:
            converged = ops.cond(converged, settled, lambda: np.False_)
        stop = first_reason((converged, Stop.CONVERGED), (spent, Stop.BUDGET))
        return state._replace(stop=ops.where(state.stop > 0, state.stop, stop))

    def _start(self, x: Tensor, data: Nested, limits: Limits) -> State:
        x, loss, gradient, memory, cost = self.begin(x, data)
        zero = count(0)
        state = State(x, loss, gradient, memory, zero, count(cost), count(2 * cost), zero, zero)
        return self._test_stop(state, limits)

    def _run(
        self, state: State, data: Nested, factors: Nested, limits: Limits, passes: Tensor
    ) -> tuple[Tensor, State, Tensor, Tensor]:
        """Returns the passes made, the new state, and each pass's costs and loss."""

        def body(i: Tensor, state: State, costs: Tensor, losses: Tensor) -> tuple[Any, ...]:
            state = self._test_stop(self.iterate(state, data, factors, limits), limits)
            here = tf.equal(tf.range(SEGMENT), i)
            cost = tf.stack([state.gradients, state.equivalent_epochs])[:, None]
            return i + 1, state, tf.where(here, cost, costs), tf.where(here, state.loss, losses)

        log = tf.zeros([2, SEGMENT], tf.int64), tf.zeros([SEGMENT], state.loss.dtype)
        return tf.while_loop(
            lambda i, state, *_: (i < passes) & tf.equal(state.stop, 0),
            body,
            (tf.constant(0), state, *log),
            parallel_iterations=1,
        )

    def advance(
        self, state: State, data: Nested, factors: Nested, limits: Limits, passes: int
    ) -> tuple[State, list[tuple[int, int, float]]]:
        """Make up to ``passes`` passes, and log the gradients, epochs and loss after each."""
        if self.engine is not Engine.PYTHON:
            made, state, costs, losses = self.run(state, data, factors, limits, np.int32(passes))
            rows = zip(*costs.numpy().tolist(), losses.numpy().tolist(), strict=True)
            return state, list(rows)[: int(made)]
        log: list[tuple[int, int, float]] = []
        with np.errstate(all="ignore"):  # the methods compute with infinity and NaN on purpose
            while len(log) < passes and not state.stop:
                state = self._test_stop(self.iterate(state, data, factors, limits), limits)
                log.append((int(state.gradients), int(state.equivalent_epochs), float(state.loss)))
        return state, log

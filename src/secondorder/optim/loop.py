"""The compiled loop that every method shares: iterate, count the cost, log it, and stop."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import tensorflow as tf

from secondorder.optim.line import count
from secondorder.optim.objective import Objective, Parts, Tensor, graph
from secondorder.optim.result import Stop

SEGMENT = 256  # the most iterations that one call of the compiled loop can log


class Limits(NamedTuple):
    """A budget as tensors, so that changing it compiles nothing."""

    gradients: Tensor
    iterations: Tensor
    equivalent_epochs: Tensor
    gtol: Tensor


class State(NamedTuple):
    x: Any
    loss: Tensor
    gradient: Any
    memory: Any
    iterations: Tensor
    gradients: Tensor
    equivalent_epochs: Tensor
    failed_searches: Tensor
    stop: Tensor  # a Stop's code, or 0


def first_reason(*reasons: tuple[Tensor, Stop], otherwise: Tensor) -> Tensor:
    for condition, stop in reversed(reasons):
        otherwise = tf.where(condition, count(stop.code), otherwise)
    return otherwise


class Loop(ABC):
    """One method on one objective. ``run`` makes up to ``SEGMENT`` iterations on the device."""

    refresh_every: int | None = None
    least_epochs = 2  # what one more iteration costs at the least

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self.warm = False
        self.use_xla(objective.compilable)
        self.start = graph(self._start)

    def use_xla(self, compiled: bool) -> None:
        self.compiled = compiled
        self.run = graph(self._run, xla=compiled)

    def refresh(self, state: State, data: Any, previous: Any) -> Any:
        """What ``iterate`` reads but does not change, recomputed every ``refresh_every`` passes."""
        return ()

    @abstractmethod
    def begin(self, parts: Parts, loss: Tensor, gradient: Parts) -> tuple[Any, Any, Any, int]:
        """The first ``x``, ``gradient`` and ``memory``, and the gradients charged for them."""

    @abstractmethod
    def iterate(self, state: State, data: Any, factors: Any, limits: Limits) -> State: ...

    @abstractmethod
    def parts(self, state: State) -> Parts: ...

    def _judge(self, state: State, limits: Limits) -> State:
        spent = (
            (state.gradients >= limits.gradients)
            | (state.iterations >= limits.iterations)
            | (state.equivalent_epochs + self.least_epochs > limits.equivalent_epochs)
        )

        def converged() -> Tensor:
            peaks = [tf.reduce_max(tf.abs(g)) for g in tf.nest.flatten(state.gradient)]
            return tf.reduce_max(peaks) <= limits.gtol

        stop = first_reason(
            (tf.cond(limits.gtol > 0, converged, lambda: tf.constant(False)), Stop.CONVERGED),
            (spent, Stop.BUDGET),
            otherwise=count(0),
        )
        return state._replace(stop=tf.where(state.stop > 0, state.stop, stop))

    def _start(self, parts: Parts, data: Any, limits: Limits) -> tuple[State, Tensor]:
        """The first state, and whether its loss and gradient are finite."""
        loss, gradient = self.objective.value_and_gradient(list(parts), data)
        finite = tf.reduce_all([tf.reduce_all(tf.math.is_finite(t)) for t in (loss, *gradient)])
        x, gradient, memory, cost = self.begin(parts, loss, gradient)
        zero = count(0)
        state = State(x, loss, gradient, memory, zero, count(cost), count(2 * cost), zero, zero)
        return self._judge(state, limits), finite

    def _run(
        self, state: State, data: Any, factors: Any, limits: Limits, passes: Tensor
    ) -> tuple[Tensor, State, Tensor, Tensor]:
        """Returns the passes made, the new state, and each pass's costs and loss."""

        def body(i: Tensor, state: State, costs: Tensor, losses: Tensor) -> tuple[Any, ...]:
            state = self._judge(self.iterate(state, data, factors, limits), limits)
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

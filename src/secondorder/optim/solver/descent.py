"""The methods that search along lines: a direction and a line search make one iteration."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

from secondorder.optim import ops
from secondorder.optim.linesearch.interface import Line, LineSearch, SearchBudget, SearchResult
from secondorder.optim.methods.interface import Descent, unit_step
from secondorder.optim.objectives.function import Nested, Objective
from secondorder.optim.ops import Tensor, count
from secondorder.optim.preconditioners.kronecker import Factors, Kronecker
from secondorder.optim.result import Stop
from secondorder.optim.solver.engine import Engine
from secondorder.optim.solver.loop import Limits, Loop, State, first_reason

# Steps judged by slope alone can wander in rounding noise for ever. A run ends after this many
# iterations that set no new low in either the loss or the slope along the search direction.
PATIENCE = 100


class _Memory(NamedTuple):
    method: Nested  # the method's own memory
    lowest_loss: Tensor
    flattest: Tensor
    idle: Tensor


def _with_own_data(function: Callable[[Tensor], Nested]) -> Callable[[Tensor, Nested], Nested]:
    return lambda x, data: function(x)


class DescentLoop(Loop):
    def __init__(
        self,
        objective: Objective,
        method: Descent,
        search: LineSearch,
        kronecker: Kronecker | None,
        engine: Engine,
    ) -> None:
        super().__init__(engine)
        self.method, self.search, self.kronecker = method, search, kronecker
        self.least_epochs = search.least_epochs
        functions = {"value": objective.flat_value, "gradient": objective.flat_gradient}
        self.value, self.gradient = (
            _with_own_data(objective.on_arrays(name))
            if engine is Engine.PYTHON
            else objective.traced(name, function, objective.start)
            for name, function in functions.items()
        )

    def begin(self, x: Tensor, data: Nested) -> tuple[Tensor, Tensor, Tensor, _Memory, int]:
        loss, gradient = self.gradient(x, data)
        steepest = ops.full(loss, float(ops.finfo(loss).min))
        memory = _Memory(self.method.start(gradient), loss, steepest, count(0))
        return x, loss, gradient, memory, 1

    def _search(self, line: Line, first_step: Tensor, state: State, limits: Limits) -> SearchResult:
        if self.method.max_move:
            reach = self.method.max_move * ops.maximum(ops.norm(state.x), 1)
            first_step = ops.minimum(first_step, reach * unit_step(line.direction))
        # A direction that does not descend gets no trials, which counts as a failed search.
        allowed = count((line.slope < 0) & ops.is_finite(first_step))
        left = SearchBudget(
            allowed * (limits.gradients - state.gradients),
            allowed * (limits.equivalent_epochs - state.equivalent_epochs),
        )
        return self.search.search(line, first_step, left, self.method.slope_rtol)

    def iterate(self, state: State, data: Nested, factors: Factors, limits: Limits) -> State:
        memory = state.memory

        def precondition(gradient: Tensor) -> Tensor:
            return self.kronecker.apply(gradient, factors) if self.kronecker else gradient

        proposal = self.method.propose(state.gradient, memory.method, precondition)

        def at(step: Tensor) -> Tensor:
            return state.x + step * proposal.direction

        line = Line(
            lambda step: self.value(at(step), data)[0],
            lambda step: self.gradient(at(step), data),
            proposal.direction,
            state.loss,
            state.gradient,
            proposal.slope,
        )
        result = self._search(line, proposal.first_step, state, limits)

        moved = ~ops.equal(result.step, 0)
        gradients = state.gradients + result.gradients
        epochs = state.equivalent_epochs + 2 * result.gradients + result.forwards
        cut_short = (gradients >= limits.gradients) | (epochs + 2 >= limits.equivalent_epochs)
        failed = ~moved & ~cut_short
        record = (result.loss < memory.lowest_loss) | (line.slope > memory.flattest)
        idle = ops.where(record, count(0), memory.idle + 1)
        return State(
            x=ops.where(moved, at(result.step), state.x),
            loss=result.loss,
            gradient=result.gradient,
            memory=_Memory(
                self.method.learn(proposal.memory, state.gradient, result),
                ops.minimum(memory.lowest_loss, result.loss),
                ops.maximum(memory.flattest, line.slope),
                idle,
            ),
            iterations=state.iterations + count(moved),
            gradients=gradients,
            equivalent_epochs=epochs,
            failed_searches=state.failed_searches
            + count(failed & (epochs > state.equivalent_epochs)),
            stop=first_reason(
                (result.unbounded, Stop.UNBOUNDED),
                ((~moved & cut_short), Stop.BUDGET),
                ((failed & proposal.restart) | (idle >= PATIENCE), Stop.NO_PROGRESS),
            ),
        )


def descent_loop(objective: Objective, *settings: Any) -> AbstractContextManager[Loop]:
    """The loop for the settings of ``DescentLoop``. One that Python runs is not worth keeping."""
    if Engine.PYTHON in settings:
        return nullcontext(DescentLoop(objective, *settings))
    return objective.cached(settings, lambda: DescentLoop(objective, *settings))

"""Keras' first-order optimisers on the full batch, inside the compiled loop."""

from typing import Any

import keras
import tensorflow as tf

from secondorder.optim.line import choose, count
from secondorder.optim.loop import Limits, Loop, State, first_reason
from secondorder.optim.network import floatx
from secondorder.optim.objective import Objective, Parts, Tensor
from secondorder.optim.result import Stop


class FirstOrderLoop(Loop):
    """Each step is charged the one gradient that it uses.

    The evaluation at the final point only reports its loss and is free. The optimiser is a private
    copy whose state is reset at every start.
    """

    def __init__(self, objective: Objective, kind: type, config: dict[str, Any]) -> None:
        super().__init__(objective)
        with floatx(objective.dtype):
            self.optimizer = kind.from_config(dict(config))  # type: ignore[attr-defined]
            self.variables = [
                keras.Variable("zeros", shape, objective.dtype) for shape in objective.shapes
            ]
            self.optimizer.build(self.variables)
        self.blank = [tf.convert_to_tensor(v) for v in self.optimizer.variables]

    def begin(self, parts: Parts, loss: Tensor, gradient: Parts) -> tuple[Any, Any, Any, int]:
        for variable, value in zip(self.optimizer.variables, self.blank, strict=True):
            variable.assign(value)
        return list(parts), list(gradient), (), 0

    def parts(self, state: State) -> Parts:
        return list(state.x)

    def iterate(self, state: State, data: Any, factors: Any, limits: Limits) -> State:
        for variable, value in zip(self.variables, state.x, strict=True):
            variable.assign(value)
        with floatx(self.objective.dtype):
            self.optimizer.apply(state.gradient, self.variables)
        x = [tf.convert_to_tensor(variable) for variable in self.variables]
        loss, gradient = self.objective.value_and_gradient(x, data)
        # A non-finite gradient shows in the next step's loss, which is then undone.
        finite = tf.math.is_finite(loss)
        x, loss = choose(finite, (x, loss), (state.x, state.loss))
        return state._replace(
            x=x,
            loss=loss,
            gradient=gradient,
            iterations=state.iterations + count(finite),
            gradients=state.gradients + 1,
            equivalent_epochs=state.equivalent_epochs + 2,
            stop=first_reason((~finite, Stop.DIVERGED), otherwise=count(0)),
        )

"""Choose what runs the loop. The choice reads sizes and budgets, never a clock, so runs repeat."""

from enum import Enum, auto
from typing import Literal

import tensorflow as tf

from secondorder.optim.objectives.function import Objective
from secondorder.optim.settings import Budget

JitCompile = bool | Literal["auto"]
# XLA takes some seconds and then saves a fraction of a millisecond on each gradient. On a CPU it
# does not speed up large gradients. `make bench ONLY=steps` measures when it pays.
LEAST_GRADIENTS = 10_000
MOST_WORK = 1e6  # rows × parameters


class Engine(Enum):
    PYTHON = auto()  # Python and NumPy, around a graph for the gradient unless `backprop` serves
    GRAPH = auto()  # one graph for the whole loop
    XLA = auto()  # that graph, compiled


def choose_engine(
    jit_compile: JitCompile, objective: Objective, budget: Budget, pauses: bool, in_python: bool
) -> Engine:
    """``pauses``: the run stops after every iteration. ``in_python``: the method can run there."""
    # On a GPU the whole loop is a graph, so that the parameters stay on the device.
    on_gpu = bool(tf.config.get_visible_devices("GPU"))
    if jit_compile is True:
        return Engine.XLA if objective.compilable else Engine.GRAPH
    small = objective.rows * sum(objective.layout.sizes) <= MOST_WORK
    repays = on_gpu or (budget.most_steps >= LEAST_GRADIENTS and small and not pauses)
    if jit_compile == "auto" and repays and objective.compilable:
        return Engine.XLA
    return Engine.PYTHON if in_python and not on_gpu else Engine.GRAPH

"""The one place that decides how a run is computed. It never reads a clock, so runs repeat."""

from enum import Enum, auto
from typing import Literal

import tensorflow as tf

from secondorder.optim.budget import Budget
from secondorder.optim.methods import Descent
from secondorder.optim.objectives.function import Objective

JitCompile = bool | Literal["auto"]
# XLA takes some seconds and then saves a fraction of a millisecond on each gradient. On a CPU it
# does not speed up large gradients. `make bench ONLY=steps` measures when it pays.
LEAST_GRADIENTS, LEAST_SECONDS = 10_000, 20
MOST_WORK = 1e6  # rows × parameters


class Engine(Enum):
    PYTHON = auto()  # Python and NumPy, around a graph for the gradient unless `backprop` serves
    GRAPH = auto()  # one graph for the whole loop
    XLA = auto()  # that graph, compiled; where XLA lacks an operation, the loop falls back on GRAPH


def choose_engine(
    jit_compile: JitCompile, objective: Objective, method: object, budget: Budget, pauses: bool
) -> Engine:
    """``pauses``: the run returns to Python after every iteration."""
    searches = isinstance(method, Descent)
    if not getattr(method, "compiles", True):
        return Engine.PYTHON
    # On a GPU the whole loop is a graph, so that the parameters stay on the device.
    on_gpu = bool(tf.config.get_visible_devices("GPU"))
    small = objective.rows * sum(objective.layout.sizes) <= MOST_WORK
    long = budget.most_steps >= LEAST_GRADIENTS and budget.seconds >= LEAST_SECONDS
    repays = on_gpu or (long and small and not pauses)
    if jit_compile is True or (jit_compile == "auto" and repays):
        return Engine.XLA
    return Engine.PYTHON if searches and not on_gpu else Engine.GRAPH

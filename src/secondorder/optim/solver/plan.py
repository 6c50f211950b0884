"""Check a call's options, choose its method and engine, and run them on an objective."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from typing import TypeAlias

import keras

from secondorder.float32 import true_float32
from secondorder.optim.budget import Budget
from secondorder.optim.linesearch import SEARCHES, LineSearch
from secondorder.optim.methods import METHODS, Descent
from secondorder.optim.methods.first_order import FIRST_ORDER, first_order_loop, for_random_losses
from secondorder.optim.methods.lm import LevenbergMarquardt
from secondorder.optim.objectives.arrays import Examples
from secondorder.optim.objectives.evaluation import evaluator
from secondorder.optim.objectives.function import Objective
from secondorder.optim.objectives.network import NetworkObjective, floatx
from secondorder.optim.objectives.residuals import functions_inlined
from secondorder.optim.objectives.supervised import ModelObjective
from secondorder.optim.result import Result
from secondorder.optim.solver.auto import choose_method
from secondorder.optim.solver.callbacks import Callback, KerasCallbacks
from secondorder.optim.solver.descent import descent_loop
from secondorder.optim.solver.driver import Run
from secondorder.optim.solver.engine import Engine, JitCompile, choose_engine

MethodLike: TypeAlias = str | Descent | keras.optimizers.Optimizer
LM = "lm"


class Plan:
    """The options that ``fit``, ``fit_residuals`` and ``minimize`` share."""

    def __init__(
        self,
        method: MethodLike,
        line_search: str | LineSearch | None,
        budget: Budget,
        jit_compile: JitCompile,
        callback: Callback | None,
        progress: bool | None,
    ) -> None:
        self.began = time.perf_counter()
        if keras.backend.backend() != "tensorflow":
            raise RuntimeError("fit and minimize need Keras' TensorFlow backend.")
        if callback is not None and not callable(callback):
            raise TypeError(
                f"callback must be a function of one argument, got {callback!r}. Pass Keras "
                "callbacks as callbacks."
            )
        if not isinstance(jit_compile, bool) and jit_compile != "auto":
            raise ValueError(f"jit_compile must be 'auto', True or False, got {jit_compile!r}.")
        self.method, self.search = _method(method), _search(line_search)
        if self.search and not isinstance(self.method, Descent | None):
            raise ValueError(f"line_search applies to {list(METHODS)} only.")
        self.budget, self.jit_compile = budget, jit_compile
        self.callback, self.progress = callback, progress

    def _choose_method(self, objective: Objective) -> MethodLike | LevenbergMarquardt:
        if not objective.is_random:
            if self.method == LM:
                return LevenbergMarquardt(objective)
            return self.method or choose_method(objective, self.budget, bool(self.search))
        if self.search or self.method == LM or isinstance(self.method, Descent):
            raise ValueError(
                "The loss draws random numbers, as Dropout does, but a line search needs the same "
                "loss for the same point. Leave the method and line_search at their defaults, pass "
                "training=False to turn Dropout off, or draw the numbers once, outside the loss."
            )
        return self.method or for_random_losses(self.budget)

    def run(
        self,
        objective: Objective,
        callbacks: Sequence[keras.callbacks.Callback] | None = None,
        validation: Examples | None = None,
    ) -> Result:
        budget, theirs, evaluate, preconditioner = self.budget, None, None, None
        with true_float32(), functions_inlined(False):
            method = self._choose_method(objective)
            if callbacks and isinstance(objective, NetworkObjective):
                theirs = KerasCallbacks(callbacks, objective, budget.most_steps)
            if isinstance(objective, ModelObjective):
                evaluate = evaluator(objective, validation)
            pauses = bool(theirs or self.callback or evaluate)
            engine = choose_engine(self.jit_compile, objective, method, budget, pauses)
            objective.prepare(engine is Engine.PYTHON)
            if isinstance(method, Descent):
                names = {type(known): name for name, known in METHODS.items()}
                name = names.get(type(method), type(method).__name__)
                preconditioner = method.preconditioner(objective)
                kronecker = preconditioner.kronecker if preconditioner else None
                search = self.search or SEARCHES["wolfe"]
                loops = descent_loop(objective, method, search, kronecker, engine)
            elif isinstance(method, LevenbergMarquardt):
                name, loops = LM, nullcontext(method)
            else:
                name = type(method).__name__.lower()
                loops = first_order_loop(objective, method, engine)
            with loops as loop:
                run = Run(objective, loop, preconditioner, budget, evaluate, self.began)
                return run.finish(name, theirs, self.callback, self.progress)


def _method(method: MethodLike) -> MethodLike | None:
    """The settings or the optimizer that an argument names, "lm", or None for "auto"."""
    if isinstance(method, str):
        name = method.lower()
        if name in ("auto", LM):
            return LM if name == LM else None
        if name in FIRST_ORDER:
            with floatx("float64"):  # keeps the default rate exact
                return keras.optimizers.get(name)
        method = METHODS.get(name, method)
    if not isinstance(method, Descent | keras.optimizers.Optimizer):
        raise ValueError(
            f"Unknown method {method!r}. Choose from {['auto', *METHODS, LM, *FIRST_ORDER]}, or "
            "pass a method's settings, such as LBFGS(memory=20), or a Keras optimizer."
        )
    return method


def _search(line_search: str | LineSearch | None) -> LineSearch | None:
    if isinstance(line_search, str):
        line_search = SEARCHES.get(line_search.lower(), line_search)
    if isinstance(line_search, type) or not isinstance(line_search, LineSearch | None):
        raise ValueError(
            f"Unknown line_search {line_search!r}. Choose from {list(SEARCHES)}, or pass Wolfe() "
            "or Brent()."
        )
    return line_search

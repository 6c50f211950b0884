"""``fit``, ``fit_residuals`` and ``minimize``: check the arguments, pick the loop, and run it."""

import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import keras
import tensorflow as tf
from numpy.typing import ArrayLike

from secondorder.optim.methods.first_order import first_order_loop
from secondorder.optim.objectives import arrays, habits
from secondorder.optim.objectives.arrays import Arrays
from secondorder.optim.objectives.function import FunctionObjective, Objective
from secondorder.optim.objectives.losses import Losses
from secondorder.optim.objectives.network import NetworkObjective, floatx
from secondorder.optim.objectives.residuals import ResidualObjective, Residuals, functions_inlined
from secondorder.optim.objectives.supervised import ModelObjective
from secondorder.optim.result import Progress, Result
from secondorder.optim.settings import (
    FIRST_ORDER,
    METHODS,
    SEARCHES,
    Budget,
    Descent,
    Search,
    whole,
)
from secondorder.optim.solver.callbacks import KerasCallbacks
from secondorder.optim.solver.descent import descent_loop
from secondorder.optim.solver.driver import Observer, Run, Watch
from secondorder.optim.solver.engine import Engine, JitCompile, choose_engine
from secondorder.optim.solver.float32 import true_float32

Method: TypeAlias = str | Descent | keras.optimizers.Optimizer
Callback: TypeAlias = Callable[[Progress], object]


class _Plan:
    """The options that all three functions share, checked."""

    def __init__(
        self,
        method: Any,
        line_search: Any,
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
        self.method = _method(method)
        self.search = _search(line_search, self.method)
        self.budget, self.jit_compile = budget, jit_compile
        self.callback, self.progress = callback, progress

    def run(
        self,
        objective: Objective,
        callbacks: Sequence[keras.callbacks.Callback] | None = None,
        validate: Callable[[tf.Tensor], float] | None = None,
    ) -> Result:
        method, callback, theirs = self.method, self.callback, None
        observers: list[Observer] = []
        if callbacks and isinstance(objective, NetworkObjective):
            theirs = KerasCallbacks(callbacks, objective, self.budget, validate)
            observers.append(theirs)
        if callback is not None:
            observers.append(lambda now: callback(now()))
        watch = Watch(observers, validate, self.progress)
        with true_float32(), functions_inlined(False):
            searches = isinstance(method, Descent)
            engine = choose_engine(self.jit_compile, objective, self.budget, watch.pauses, searches)
            objective.prepare(engine is Engine.PYTHON)
            if searches and objective.is_random:
                warnings.warn(
                    "The loss draws random numbers, but a line search needs the same loss for the "
                    "same point. Draw them once, outside the function or the model.",
                    stacklevel=3,
                )
            preconditioner = method.preconditioner(objective) if searches else None
            kronecker = preconditioner.kronecker if preconditioner else None
            with (
                descent_loop(objective, method, self.search, kronecker, engine)
                if searches
                else first_order_loop(objective, method, engine)
            ) as loop:
                run = Run(objective, loop, preconditioner, self.budget, watch, self.began)
                if theirs is None:
                    return run.finish()
                theirs.begin()
                return theirs.end(run.finish())


def _method(method: Any) -> Any:
    if isinstance(method, str):
        name = method.lower()
        if name in FIRST_ORDER:
            with floatx("float64"):  # keeps the default rate exact
                return keras.optimizers.get(name)
        method = METHODS.get(name, method)
    if not isinstance(method, Descent | keras.optimizers.Optimizer):
        raise ValueError(
            f"Unknown method {method!r}. Choose from {[*METHODS, *FIRST_ORDER]}, or pass a "
            "method's settings, such as LBFGS(memory=20), or a Keras optimizer."
        )
    return method


def _search(line_search: Any, method: Any) -> Search | None:
    if not isinstance(method, Descent):
        if line_search is not None:
            raise ValueError(f"line_search applies to {list(METHODS)} only.")
        return None
    if line_search is None or isinstance(line_search, str):
        line_search = SEARCHES.get((line_search or "wolfe").lower(), line_search)
    if isinstance(line_search, type) or not isinstance(line_search, Search):
        raise ValueError(
            f"Unknown line_search {line_search!r}. Choose from {list(SEARCHES)}, or pass Wolfe() "
            "or Brent()."
        )
    return line_search


def fit(
    model: keras.Model,
    x: Arrays,
    y: Arrays | None = None,
    loss: Losses | None = None,
    method: Method = "cg",
    *,
    max_gradients: int | None = None,
    max_iterations: int | None = None,
    max_equivalent_epochs: int | None = None,
    line_search: str | Search | None = None,
    gtol: float | None = None,
    sample_weight: Arrays | None = None,
    class_weight: Mapping[int, float] | None = None,
    validation_data: Sequence[Arrays] | None = None,
    chunk_size: int | None = None,
    jit_compile: JitCompile = "auto",
    callbacks: Sequence[keras.callbacks.Callback] | None = None,
    callback: Callback | None = None,
    progress: bool | None = None,
) -> Result:
    """Train a Keras model in place on the full batch, in the precision of its weights.

    The model runs in inference mode, because a line search needs a loss that does not change
    between calls: Dropout is off, and BatchNormalization uses its stored statistics. Frozen layers
    stay as they are. Whatever ends the run, Ctrl-C included, the model holds the last accepted
    point, unless one of the ``callbacks`` restores an earlier one.

    Args:
        model: A Sequential, functional or subclassed model.
        x: An array, or a list or dict of arrays for a model with several inputs.
        y: The targets, likewise. A shape of ``(n,)`` for an ``(n, 1)`` output is reshaped; nothing
            is ever broadcast.
        loss: A Keras loss, its name, or a function of ``(y_true, y_pred)``; a list or dict gives
            one for each output. ``"compiled"`` is the loss that ``model.evaluate`` reports, with
            ``loss_weights`` or the model's own ``compute_loss``. The default is the MSE, with a
            warning if the model has another loss. Regularisers are added.
        method: ``"cg"``, ``"pcg"``, ``"lbfgs"``, ``"plbfgs"``, or ``"sgd"``, ``"rmsprop"``,
            ``"adadelta"``, ``"adam"`` with Keras' defaults. For other settings pass :class:`PCG`,
            :class:`LBFGS`, :class:`PLBFGS` or a Keras optimizer, which is copied without its state.
        max_gradients: A limit on gradient evaluations; 2,000 if no limit is given.
        max_iterations: A limit on accepted steps.
        max_equivalent_epochs: A limit on cost, where a forward pass is 1 and a gradient 2.
        line_search: ``"wolfe"`` (the default), ``"brent"``, :class:`Wolfe` or :class:`Brent`.
        gtol: Stop once no gradient entry is larger than this; 0 turns the test off. The default
            is a test that does not depend on the units of the loss.
        sample_weight: A weight for each row, as in ``model.fit``.
        class_weight: A weight for each class, as in ``model.fit``.
        validation_data: ``(x, y)`` or ``(x, y, sample_weight)``. Its loss is computed after each
            iteration, as ``val_loss``.
        chunk_size: Compute the same gradient this many rows at a time, to bound memory. A model's
            own ``compute_loss`` must then be a mean over the rows.
        jit_compile: Whether XLA compiles the whole loop, which takes seconds. ``"auto"`` does so
            on a GPU, and for a long run of a small model.
        callbacks: Keras callbacks. An iteration is an epoch, whose logs hold ``loss`` and
            ``val_loss``; compiled metrics are not computed.
        callback: A function that gets a :class:`Progress` after each iteration, when the model
            holds that point. A true return value stops the run.
        progress: Show a bar. By default it shows on a terminal after two seconds.

    Raises:
        ValueError: For mismatched shapes, empty or non-finite data, unknown options and weight
            constraints, before any weight changes.
    """
    budget = Budget.of(max_gradients, max_iterations, max_equivalent_epochs, gtol)
    plan = _Plan(method, line_search, budget, jit_compile, callback, progress)
    chunk_size = None if chunk_size is None else whole("chunk_size", chunk_size)
    examples = arrays.weighted_examples(model, x, y, sample_weight, class_weight)
    objective = ModelObjective(model, habits.choose_criterion(model, loss), examples, chunk_size)
    habits.warn_about_layers(model, objective.dtype)
    validate = None
    if validation_data is not None:
        validate = objective.validator(arrays.validation_examples(model, validation_data))
    return plan.run(objective, callbacks, validate)


def fit_residuals(
    model: keras.Model,
    residuals: Residuals,
    method: Method = "plbfgs",
    *,
    max_gradients: int | None = None,
    max_iterations: int | None = None,
    max_equivalent_epochs: int | None = None,
    line_search: str | Search | None = None,
    gtol: float | None = None,
    jit_compile: JitCompile = "auto",
    callbacks: Sequence[keras.callbacks.Callback] | None = None,
    callback: Callback | None = None,
    progress: bool | None = None,
) -> Result:
    """Train a Keras model in place to satisfy equations, as a physics-informed network does.

    The loss is the sum of the mean squares of the residuals, plus the model's regularisers. Only
    the model's trainable weights change, so an unknown coefficient belongs in one of its layers.
    The other arguments are those of :func:`fit`.

    Args:
        model: A Keras model.
        residuals: A function without arguments that returns a tensor or a list of them. It may
            call the model several times, and differentiate it with ``tf.GradientTape``. It must
            give the same values for the same weights, so draw random points outside it.
    """
    budget = Budget.of(max_gradients, max_iterations, max_equivalent_epochs, gtol)
    plan = _Plan(method, line_search, budget, jit_compile, callback, progress)
    arrays.check_model(model)
    if not callable(residuals):
        raise TypeError(f"residuals must be a function, got {type(residuals).__name__}.")
    if not model.built:
        with functions_inlined(True):
            residuals()
    objective = ResidualObjective(model, residuals)
    habits.warn_about_layers(model, objective.dtype, inputs_round=True)
    return plan.run(objective, callbacks)


def minimize(
    f: Callable[[tf.Tensor], tf.Tensor],
    x0: ArrayLike,
    method: Method = "cg",
    *,
    max_gradients: int | None = None,
    max_iterations: int | None = None,
    max_equivalent_epochs: int | None = None,
    line_search: str | Search | None = None,
    gtol: float | None = None,
    jit_compile: JitCompile = "auto",
    callback: Callback | None = None,
    progress: bool | None = None,
) -> Result:
    """Minimise a function of one tensor.

    The other arguments are those of :func:`fit`, but ``"pcg"`` and ``"plbfgs"`` need a model.

    Args:
        f: A function from a tensor shaped like ``x0`` to a scalar, written with TensorFlow
            operations. It is traced on every call, so it sees the current value of all it reads.
        x0: The start. It sets the precision; Python numbers and integers mean float64.
    """
    if not callable(f):
        raise TypeError(f"f must be a function, got {type(f).__name__}.")
    budget = Budget.of(max_gradients, max_iterations, max_equivalent_epochs, gtol)
    plan = _Plan(method, line_search, budget, jit_compile, callback, progress)
    start = arrays.as_array("x0", x0)
    if start.dtype.kind != "f":
        start = start.astype("float64")
    if start.dtype.name not in arrays.PRECISIONS:
        raise ValueError(f"x0 must be float32 or float64, got {start.dtype}.")
    return plan.run(FunctionObjective(f, start))

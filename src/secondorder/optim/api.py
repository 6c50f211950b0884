"""``fit``, ``fit_residuals`` and ``minimize``: each makes an objective, and runs a plan on it."""

from collections.abc import Callable, Mapping, Sequence

import keras
import tensorflow as tf
from numpy.typing import ArrayLike

from secondorder.optim.budget import Budget
from secondorder.optim.checks import whole
from secondorder.optim.linesearch import LineSearch
from secondorder.optim.objectives import arrays
from secondorder.optim.objectives.arrays import Arrays, Examples
from secondorder.optim.objectives.function import FunctionObjective
from secondorder.optim.objectives.losses import Losses, choose_criterion
from secondorder.optim.objectives.residuals import ResidualObjective, Residuals, functions_inlined
from secondorder.optim.objectives.supervised import ModelObjective
from secondorder.optim.result import Result
from secondorder.optim.solver.callbacks import Callback
from secondorder.optim.solver.engine import JitCompile
from secondorder.optim.solver.plan import MethodLike, Plan


def fit(
    model: keras.Model,
    x: Arrays | tf.data.Dataset,
    y: Arrays | None = None,
    loss: Losses | None = None,
    method: MethodLike = "auto",
    *,
    max_gradients: int | None = None,
    max_iterations: int | None = None,
    max_equivalent_epochs: int | None = None,
    max_seconds: float | None = None,
    line_search: str | LineSearch | None = None,
    gtol: float | None = None,
    sample_weight: Arrays | None = None,
    class_weight: Mapping[int, float] | None = None,
    validation_data: Sequence[Arrays] | tf.data.Dataset | None = None,
    validation_split: float = 0.0,
    training: bool = True,
    chunk_size: int | None = None,
    jit_compile: JitCompile = "auto",
    callbacks: Sequence[keras.callbacks.Callback] | None = None,
    callback: Callback | None = None,
    progress: bool | None = None,
) -> Result:
    """Train a Keras model in place on the full batch, in the precision of its weights.

    Whatever ends the run, the model holds the last accepted point, unless one of the ``callbacks``
    restores an earlier one. After Ctrl-C it does too, and ``KeyboardInterrupt`` is raised.

    Args:
        model: A Sequential, functional or subclassed model.
        x: An array, or a list or dict of arrays for a model with several inputs. A finite
            ``tf.data.Dataset`` of batches is read into memory, and holds ``y`` too. If its length
            is unknown, it must end within 5,000 batches and 2 GB.
        y: The targets, likewise. A shape of ``(n,)`` for an ``(n, 1)`` output is reshaped; nothing
            is ever broadcast.
        loss: A Keras loss, its name, or a function of ``(y_true, y_pred)``; a list or dict gives
            one for each output. The default is the compiled loss, with its ``loss_weights``, or the
            model's own ``compute_loss``, or else the MSE. Regularisers are added.
        method: ``"auto"``, a method's name, its settings, such as :class:`PCG`, or a Keras
            optimizer, which is copied without its state.
        max_gradients: A limit on gradient evaluations; 2,000 if no limit is given. An iteration of
            ``"lm"`` counts as several.
        max_iterations: A limit on accepted steps.
        max_equivalent_epochs: A limit on cost, where a forward pass is 1 and a gradient 2.
        max_seconds: A limit on the time of the whole call. The iteration under way is finished.
        line_search: ``"wolfe"`` (the default), ``"brent"``, :class:`Wolfe` or :class:`Brent`.
        gtol: Stop once no gradient entry is larger than this; 0 turns the test off. The default
            is a test that does not depend on the units of the loss.
        sample_weight: A weight for each row, as in ``model.fit``.
        class_weight: A weight for each class, as in ``model.fit``.
        validation_data: ``(x, y)``, ``(x, y, sample_weight)`` or a Dataset, which is evaluated
            after each iteration.
        validation_split: Validate on this share of the rows, taken from the end, as in Keras.
        training: ``False`` runs the model in inference mode: Dropout is off, and BatchNormalization
            keeps its stored statistics.
        chunk_size: Compute the same gradient this many rows at a time, to bound memory.
        jit_compile: Whether XLA compiles the whole loop, which takes seconds. ``"auto"`` does so
            on a GPU, and for a long run of a small model.
        callbacks: Keras callbacks. An iteration is an epoch, whose logs hold the loss and the
            compiled metrics.
        callback: A function that gets a :class:`Progress` after each iteration, when the model
            holds that point. Returning ``True`` stops the run.
        progress: Show a bar. By default it shows on a terminal after two seconds.

    Returns:
        A :class:`Result`, with the final loss, the method that ran, why it stopped, and a history.

    Raises:
        ValueError: Before any weight changes, for mismatched shapes, missing values, labels outside
            the loss's range, unknown options, and a model that the method cannot train.
    """
    budget = Budget.of(max_gradients, max_iterations, max_equivalent_epochs, gtol, max_seconds)
    plan = Plan(method, line_search, budget, jit_compile, callback, progress)
    chunk_size = None if chunk_size is None else whole("chunk_size", chunk_size)
    examples, validation = arrays.split_examples(
        model, Examples(x, y, sample_weight), class_weight, validation_data, validation_split
    )
    criterion = choose_criterion(model, loss, examples.x)
    objective = ModelObjective(model, criterion, examples, chunk_size, bool(training))
    return plan.run(objective, callbacks, validation)


def fit_residuals(
    model: keras.Model,
    residuals: Residuals,
    method: MethodLike = "auto",
    *,
    max_gradients: int | None = None,
    max_iterations: int | None = None,
    max_equivalent_epochs: int | None = None,
    max_seconds: float | None = None,
    line_search: str | LineSearch | None = None,
    gtol: float | None = None,
    jit_compile: JitCompile = "auto",
    callbacks: Sequence[keras.callbacks.Callback] | None = None,
    callback: Callback | None = None,
    progress: bool | None = None,
) -> Result:
    """Train a Keras model in place to satisfy equations, as a physics-informed network does.

    The loss is the sum of the mean squares of the residuals, plus the model's regularisers. The
    model's trainable weights are fitted, so give it an unknown coefficient as an attribute:
    ``model.k = keras.Variable(1.0)``. The other arguments and the result are those of :func:`fit`.

    Args:
        model: A Keras model.
        residuals: A function without arguments that returns a tensor or a list of them. It may
            call the model several times, and differentiate it with ``tf.GradientTape``. Draw
            random points outside it, or only a first-order method can serve.
    """
    budget = Budget.of(max_gradients, max_iterations, max_equivalent_epochs, gtol, max_seconds)
    plan = Plan(method, line_search, budget, jit_compile, callback, progress)
    arrays.check_model(model)
    if not callable(residuals):
        raise TypeError(f"residuals must be a function, got {type(residuals).__name__}.")
    if not model.built:
        with functions_inlined(True):
            residuals()
    return plan.run(ResidualObjective(model, residuals), callbacks)


def minimize(
    f: Callable[[tf.Tensor], tf.Tensor],
    x0: ArrayLike,
    method: MethodLike = "auto",
    *,
    max_gradients: int | None = None,
    max_iterations: int | None = None,
    max_equivalent_epochs: int | None = None,
    max_seconds: float | None = None,
    line_search: str | LineSearch | None = None,
    gtol: float | None = None,
    jit_compile: JitCompile = "auto",
    callback: Callback | None = None,
    progress: bool | None = None,
) -> Result:
    """Minimise a function of one tensor.

    The other arguments and the result are those of :func:`fit`. A preconditioner needs a model.

    Args:
        f: A function from a tensor shaped like ``x0`` to a scalar, written with TensorFlow
            operations. It is traced on every call, so it sees the current value of all it reads.
        x0: The start. It sets the precision; Python numbers and integers mean float64.
    """
    if not callable(f):
        raise TypeError(f"f must be a function, got {type(f).__name__}.")
    budget = Budget.of(max_gradients, max_iterations, max_equivalent_epochs, gtol, max_seconds)
    plan = Plan(method, line_search, budget, jit_compile, callback, progress)
    start = arrays.as_array("x0", x0)
    if start.dtype.kind != "f":
        start = start.astype("float64")
    if start.dtype.name not in arrays.PRECISIONS:
        raise ValueError(f"x0 must be float32 or float64, got {start.dtype}.")
    return plan.run(FunctionObjective(f, start))

"""Keras' first-order optimisers on the full batch, inside a graph."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import keras
import tensorflow as tf

from secondorder.optim.budget import Budget
from secondorder.optim.objectives import cache
from secondorder.optim.objectives.function import Nested, Objective, ParameterLayout, Parts, graph
from secondorder.optim.objectives.network import NetworkObjective, floatx
from secondorder.optim.ops import Tensor, choose, count
from secondorder.optim.result import Stop
from secondorder.optim.solver.engine import Engine
from secondorder.optim.solver.loop import Limits, Loop, State, first_reason

FIRST_ORDER = ("sgd", "rmsprop", "adadelta", "adam")


def for_random_losses(budget: Budget) -> keras.optimizers.Optimizer:
    """What "auto" runs where no line search can: Adam, whose decaying rate averages the draws.

    The rate starts at Keras' default, or up to ten times higher in a run of under 2,000 steps.
    """
    rate = min(max(2 / budget.most_steps, 0.001), 0.01)
    return keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(rate, budget.most_steps))


def _stand_in(path: str, shape: tuple[int, ...], dtype: str) -> keras.Variable:
    """A variable with the same path, by which optimisers choose how to treat it."""
    *scopes, name = path.split("/")
    with ExitStack() as stack:
        for scope in scopes:
            stack.enter_context(keras.name_scope(scope))
        return keras.Variable("zeros", shape, dtype, name=name)


def _is_plain(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(isinstance(item, str | float | int) for item in value)
    return isinstance(value, str | float | int | None)


def _fresh_copy(
    original: keras.optimizers.Optimizer,
    weights: Sequence[keras.Variable],
    stand_ins: Sequence[keras.Variable],
) -> keras.optimizers.Optimizer:
    """An optimiser without state, and with the settings that ``get_config`` leaves out too."""
    scales = original.loss_scale_factor or isinstance(original, keras.optimizers.LossScaleOptimizer)
    if scales or original.use_ema:
        raise ValueError(
            f"An optimizer with {'loss scaling' if scales else 'use_ema=True'} needs model.fit's "
            "training loop. Pass one without it."
        )
    fresh = type(original).from_config(original.get_config())
    for name, value in list(vars(fresh).items()):
        wanted = getattr(original, name, value)
        if name[0] != "_" and name != "built" and _is_plain(value) and _is_plain(wanted):
            setattr(fresh, name, copy.copy(wanted))
    keys = getattr(original, "_exclude_from_weight_decay", ())
    pattern = getattr(original, "_exclude_from_weight_decay_pattern", None)
    pairs = zip(weights, stand_ins, strict=False)
    fresh.exclude_from_weight_decay(
        var_list=[stand_in for weight, stand_in in pairs if original._var_key(weight) in keys],
        var_names=[pattern.pattern] if pattern else None,
    )
    return fresh


class Stepper:
    """A private copy of the user's optimiser, and the graph of one of its steps."""

    def __init__(self, original: keras.optimizers.Optimizer, objective: Objective) -> None:
        is_network = isinstance(objective, NetworkObjective)
        weights = objective.model.trainable_variables if is_network else []  # type: ignore[attr-defined]
        paths = [weight.path for weight in weights] or ["x"]
        shapes, dtype = objective.layout.shapes, objective.dtype
        with floatx(dtype):
            points = [_stand_in(*pair, dtype) for pair in zip(paths, shapes, strict=True)]
            optimizer = _fresh_copy(original, weights, points)
            optimizer.build(points)

            def step(x: Parts, gradient: Parts) -> Parts:
                for variable, value in zip(points, x, strict=True):
                    variable.assign(value)
                optimizer.apply(gradient, points)
                return [tf.convert_to_tensor(variable) for variable in points]

            specs = [tf.TensorSpec(shape, dtype) for shape in shapes]
            self.step = graph(step).get_concrete_function(specs, specs)
        self.variables = [variable.value for variable in (*optimizer.variables, *points)]
        self.fingerprint = cache.fingerprint(self.step, self.variables)


class FirstOrderLoop(Loop):
    """Each step is charged the one gradient that it uses.

    The evaluation at the final point only reports its loss and is free.
    """

    def __init__(self, objective: Objective, stepper: Stepper, engine: Engine) -> None:
        super().__init__(engine)
        self.layout, self.stepper = objective.layout, stepper
        parts = self.layout.split(objective.start)
        self.gradient = objective.traced("gradient in parts", objective.value_and_gradient, parts)

    def flat(self, value: Parts) -> Tensor:
        return ParameterLayout.join(value)

    def begin(self, x: Tensor, data: Nested) -> tuple[Parts, Tensor, Parts, tuple[()], int]:
        parts = self.layout.split(x)
        loss, gradient = self.gradient(parts, data)
        return parts, loss, gradient, (), 0

    def iterate(self, state: State, data: Nested, factors: Nested, limits: Limits) -> State:
        x = self.stepper.step(state.x, state.gradient)
        loss, gradient = self.gradient(x, data)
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
            stop=first_reason((~finite, Stop.DIVERGED)),
        )


@contextmanager
def first_order_loop(
    objective: Objective, optimizer: keras.optimizers.Optimizer, engine: Engine
) -> Iterator[Loop]:
    """The cached loop whose step is the same graph, reset to this optimiser, or a new one."""
    stepper = Stepper(optimizer, objective)
    name = engine, stepper.fingerprint
    with objective.cached(name, lambda: FirstOrderLoop(objective, stepper, engine)) as loop:
        for kept, blank in zip(loop.stepper.variables, stepper.variables, strict=True):
            kept.assign(blank)
        yield loop

"""The peers that run on JAX. Each stops at ``target`` or at its budget, and reports like SciPy's.

They need the ``bench`` extra, so import this module only when one of them runs.
"""

import importlib
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from types import ModuleType
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import scipy.optimize
from jax.flatten_util import ravel_pytree

from secondorder.models import Tensor
from secondorder.models.dense import Weights
from secondorder.optim.methods.lm import damped_solver, gram_matrix
from secondorder.optim.methods.ssbroyden import InverseHessian
from secondorder.studies.beyond.problem import Problem
from secondorder.studies.beyond.tasks import Task
from secondorder.studies.methods import Method
from secondorder.studies.peers import Gradient, flatten

JACOBIAN_COST = 10  # what an iteration of Levenberg-Marquardt takes from a budget of gradients
# 300 steps beat 100 and 1,000 on a function that no race uses.
ADAM_STEPS, ADAM_RATE, LBFGS_MEMORY = 300, 0.01, 50
Tree: TypeAlias = Any  # tensors in nested lists and tuples
Forward = Callable[[Tree, Tensor], Tensor]
Report = Callable[[float, Tree], bool]  # gets the loss and the weights, and returns true to stop
# A peer yields its gradients so far, its loss and its weights, at the start and after each step.
Iterates = Iterator[tuple[int, float, Tree]]


def load(module: str) -> ModuleType:
    """Import a peer. With TensorFlow in sight, a dependency of kfac-jax would demand Keras 2."""
    hidden = {name: sys.modules.pop(name) for name in ["tensorflow"] if name in sys.modules}
    try:
        return importlib.import_module(module)
    finally:
        sys.modules.update(hidden)


def _dense(weights: Tree, x: Tensor) -> Tensor:
    z = x @ weights[0] + weights[1]
    for kernel, bias in zip(weights[2::2], weights[3::2], strict=True):
        z = jnp.tanh(z) @ kernel + bias
    return z


def _residual(weights: Tree, x: Tensor) -> Tensor:
    z = x @ weights[0] + weights[1]
    for i in range(2, len(weights) - 2, 6):
        scale, shift, *branch = weights[i : i + 6]
        normalised = jax.nn.standardize(z, epsilon=1e-3) * scale + shift
        z = z + (jax.nn.gelu(normalised @ branch[0] + branch[1], False) @ branch[2] + branch[3])
    return z @ weights[-2] + weights[-1]


def forward(name: str) -> Forward:
    """A problem's network, written again for JAX."""
    return _residual if name == Task.RESIDUAL else _dense


def _on_device(problem: Problem, start: Weights) -> tuple[Tree, Tree]:
    batch = jnp.asarray(problem.x, start[0].dtype), jnp.asarray(problem.y, start[0].dtype)
    return [jnp.array(w) for w in start], batch


def optax_lbfgs(network: Forward, problem: Problem, start: Weights) -> Callable[[], Iterates]:
    """optax's L-BFGS at its defaults, with one compiled call an iteration."""
    optax = load("optax")
    solver = optax.lbfgs()

    def loss(x: Tensor, y: Tensor, weights: Tree) -> Tensor:
        return jnp.mean((network(weights, x) - y) ** 2)

    def strong(state: Tree) -> Tree:
        """With weak types, the second step would compile again."""
        return jax.tree.map(lambda array: jnp.array(array, array.dtype), state)

    @partial(jax.jit, donate_argnums=(0, 1))
    def step(weights: Tree, state: Tree, batch: Tree) -> Tree:
        function = partial(loss, *batch)
        value, grad = optax.value_and_grad_from_state(function)(weights, state=state)
        updates, state = solver.update(
            grad, state, weights, value=value, grad=grad, value_fn=function
        )
        trials, after = (optax.tree.get(state, name) for name in ("num_linesearch_steps", "value"))
        return optax.apply_updates(weights, updates), strong(state), (value, after, trials)

    begin = jax.jit(lambda weights: strong(solver.init(weights)))

    def steps() -> Iterates:
        weights, batch = _on_device(problem, start)
        state, gradients = begin(weights), 0
        while True:
            weights, state, (before, after, trials) = step(weights, state, batch)
            if not gradients:
                yield 0, float(before), start
            gradients = (gradients or 1) + int(trials)
            yield gradients, float(after), weights

    return steps


def kfac(network: Forward, problem: Problem, start: Weights) -> Callable[[], Iterates]:
    """kfac-jax, which chooses its own rate, momentum and damping.

    A step counts as two gradients: its own, and the backward pass that estimates the curvature.
    """
    kfac_jax = load("kfac_jax")

    def loss(weights: Tree, batch: Tree) -> Tensor:
        output = network(weights, batch[0])
        kfac_jax.register_squared_error_loss(output, batch[1])
        return jnp.sum((output - batch[1]) ** 2) / len(output)

    optimizer = kfac_jax.Optimizer(
        jax.value_and_grad(loss),
        l2_reg=0.0,
        use_adaptive_learning_rate=True,
        use_adaptive_momentum=True,
        use_adaptive_damping=True,
        initial_damping=0.01,  # the best of 1, 0.01 and 0.0001 in trials on another seed
        num_burnin_steps=0,
    )

    def steps() -> Iterates:
        weights, batch = _on_device(problem, start)
        keys = np.random.default_rng(0).integers(0, 2**32, (2**15, 2), "uint32")
        state = optimizer.init(weights, keys[0], batch)
        for i, key in enumerate(keys):
            weights, state, report = optimizer.step(
                weights, state, key, batch=batch, global_step_int=i
            )
            yield (
                2 * i,
                float(report["loss"]) / problem.y.shape[1],
                weights,
            )  # the loss is the last step's

    return steps


def _terms(problem: Problem, start: Weights) -> list[tuple[Forward, Tensor, Tensor]]:
    """Each mean square of a tanh network's problem: a function of one point, points and targets."""
    unravel = ravel_pytree(start)[1]

    def value(w: Tensor, point: Tensor) -> Tensor:
        return problem.solution(jnp, point, _dense(unravel(w), point)[0])

    def left_side(w: Tensor, point: Tensor) -> Tensor:
        def derivative(*axes: int, at: Tensor = point) -> Tensor:
            if not axes:
                return value(w, at)
            inner, along = lambda p: derivative(*axes[1:], at=p), np.eye(len(point))[axes[0]]
            return jax.jvp(inner, [at], [along])[1]

        return problem.operator(derivative(), derivative) if problem.operator else derivative()

    conditions = [] if problem.edge is None else [(value, problem.edge, problem.edge_values)]
    return [(left_side, problem.x, problem.y[:, 0]), *conditions]


def _residuals(terms: list[tuple[Forward, Tensor, Tensor]], w: Tensor) -> Tensor:
    return jnp.hstack([(jax.vmap(f, (None, 0))(w, x) - y) / len(x) ** 0.5 for f, x, y in terms])


def levenberg_marquardt(problem: Problem, start: Weights) -> Callable[[], Iterates]:
    """Our own Levenberg-Marquardt, with geodesic acceleration as GSL's manual defines it."""
    first, terms = flatten(start), _terms(problem, start)
    residuals = jax.jit(partial(_residuals, terms))

    @jax.jit
    def jacobian(w: Tensor) -> Tensor:
        rows = [jax.vmap(jax.grad(f), (None, 0))(w, x) / len(x) ** 0.5 for f, x, _ in terms]
        return jnp.vstack(rows)

    def steps() -> Iterates:
        w, damping, cost = first, 1.0, 0
        r = np.asarray(residuals(w))
        while damping < 1e12:
            yield cost, float(r @ r), w
            j, cost = np.asarray(jacobian(w)), cost + JACOBIAN_COST
            gram = gram_matrix(j)
            while damping < 1e12:
                if not (solve := damped_solver(j, gram, damping)):
                    damping *= 2
                    continue
                velocity = solve(r)
                bend = 20 * (10 * (np.asarray(residuals(w + velocity / 10)) - r) - j @ velocity)
                acceleration = solve(bend)
                trial = w + velocity + acceleration / 2
                after = np.asarray(residuals(trial))
                gentle = np.linalg.norm(acceleration) <= 0.75 * np.linalg.norm(velocity)
                if gentle and after @ after < r @ r:
                    w, r, damping = trial, after, max(damping / 3, 1e-15 * gram.trace())
                    break
                damping *= 2

    return steps


def _ssbroyden(gradient: Gradient, w: np.ndarray, report: Report) -> None:
    """The method as it was published: from the identity, under SciPy's line search."""
    cached = lru_cache(2)(lambda point: gradient(np.frombuffer(point)))
    functions = [lambda x, i=i: cached(x.tobytes())[i] for i in (0, 1)]
    loss, old = gradient(w)
    while True:  # a failed search starts the matrix anew
        inverse, direction, steps = InverseHessian(np.eye(len(w)), 1), -old, 0
        before = loss + np.linalg.norm(old) / 2
        while True:
            with warnings.catch_warnings(action="ignore"):
                step, _, _, after, _, new = scipy.optimize.line_search(
                    *functions, w, direction, old, loss, before, maxiter=40
                )
            if step is None or new is None:
                break
            w, before, loss, steps = w + step * direction, loss, after, steps + 1
            direction, old = inverse.update(direction, step, old, new), new
            if report(loss, w):
                return
        if not steps:
            return


def train_until(method: Method, problem: Problem, start: Weights, report: Report) -> None:
    """Train a tanh network with a peer until ``report`` returns true, or the peer is stuck."""
    jax.config.update("jax_enable_x64", True)
    if method == Method.LEVENBERG_MARQUARDT:
        any(report(loss, w) for _, loss, w in levenberg_marquardt(problem, start)())
        return
    terms, w = _terms(problem, start), flatten(start)
    compiled = jax.jit(jax.value_and_grad(lambda w: jnp.sum(_residuals(terms, w) ** 2)))

    def gradient(w: np.ndarray) -> tuple[float, np.ndarray]:
        loss, slopes = compiled(w)
        return float(loss), np.asarray(slopes)

    mean = square = 0 * w
    for i in range(1, ADAM_STEPS + 1):
        loss, g = gradient(w)
        if report(loss, w):
            return
        mean, square = 0.9 * mean + 0.1 * g, 0.999 * square + 0.001 * g**2
        w = w - ADAM_RATE * mean / (1 - 0.9**i) / (np.sqrt(square / (1 - 0.999**i)) + 1e-8)
    if method == Method.ADAM_SSBROYDEN:
        _ssbroyden(gradient, w, report)
        return

    def stop(intermediate_result: scipy.optimize.OptimizeResult) -> None:
        if report(intermediate_result.fun, intermediate_result.x):
            raise StopIteration

    options = {"maxcor": LBFGS_MEMORY, "ftol": 0, "gtol": 0, "maxiter": 10**9, "maxfun": 10**9}
    scipy.optimize.minimize(gradient, w, (), "L-BFGS-B", True, callback=stop, options=options)


def prepare(method: Method, name: str, problem: Problem) -> Callable[[], Iterates]:
    """A peer on a problem. Each call of the result starts anew, and only the first compiles."""
    start = problem.build().get_weights()
    jax.config.update("jax_enable_x64", bool(start[0].dtype == "float64"))
    if method == Method.LEVENBERG_MARQUARDT:
        return levenberg_marquardt(problem, start)
    return (kfac if method == Method.KFAC else optax_lbfgs)(forward(name), problem, start)


def history(
    steps: Callable[[], Iterates], budget: int, target: float, clock: Callable[[], float]
) -> pd.DataFrame:
    """Run a peer. The seconds count from this call."""
    began, rows = clock(), []
    for gradients, loss, _ in steps():
        if gradients <= budget:
            rows.append((gradients, clock() - began, loss))
        if gradients >= budget or not loss > target:
            break
    return pd.DataFrame(rows, columns=["gradients", "seconds", "loss"])

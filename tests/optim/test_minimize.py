import io
import itertools
import os
import signal
import threading
import time

import keras
import numpy as np
import pytest
import scipy.optimize
import tensorflow as tf
from tqdm import tqdm

import secondorder as so

START = np.array([-1.2, 1.0])
SETUPS = [("cg", "wolfe"), ("cg", "brent"), ("lbfgs", "wolfe")]


def rosenbrock(x):
    return tf.reduce_sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


class Quadratic:
    """Random convex quadratics that share one graph, with a minimum that is not zero."""

    def __init__(self, dtype, n=12):
        self.a, self.b = tf.Variable(np.eye(n, dtype=dtype)), tf.Variable(np.ones(n, dtype))
        self.scale = tf.Variable(np.ones((), dtype))
        self.x0 = np.zeros(n, dtype)

    def draw(self, seed, condition):
        rng = np.random.default_rng(seed)
        n = len(self.x0)
        q = np.linalg.qr(rng.normal(size=(n, n)))[0]
        a, solution = q * np.geomspace(1, condition, n) @ q.T, rng.normal(size=n)
        self.a.assign(a.astype(self.x0.dtype))
        self.b.assign((a @ solution).astype(self.x0.dtype))
        return solution

    def __call__(self, x):
        return self.scale * tf.reduce_sum(x * (tf.linalg.matvec(self.a, x) / 2 - self.b))


QUADRATICS = {dtype: Quadratic(dtype) for dtype in ("float32", "float64")}


@pytest.mark.parametrize(("method", "search"), SETUPS)
def test_rosenbrock_agrees_with_scipy(method, search):
    oracle = scipy.optimize.minimize(
        scipy.optimize.rosen, START, jac=scipy.optimize.rosen_der, method="CG"
    )
    result = so.minimize(rosenbrock, START, method, line_search=search, gtol=1e-5)
    assert result.stop is so.Stop.CONVERGED
    np.testing.assert_allclose(result.x, oracle.x, atol=1e-4)
    assert result.loss == pytest.approx(scipy.optimize.rosen(result.x), abs=1e-15)
    assert result.gradients <= 1.5 * oracle.njev


@pytest.mark.parametrize(("method", "search"), SETUPS)
def test_three_endings_have_three_reasons_and_finite_points(method, search):
    options = {"method": method, "line_search": search}
    results = [
        so.minimize(rosenbrock, START, gtol=0, **options),
        so.minimize(rosenbrock, START, max_gradients=7, **options),
        so.minimize(lambda x: -tf.reduce_sum(x), START, **options),
    ]
    assert [r.stop for r in results] == [so.Stop.NO_PROGRESS, so.Stop.BUDGET, so.Stop.UNBOUNDED]
    for result in results:
        assert np.isfinite(result.x).all()
        assert np.isfinite(result.loss) and result.loss < result.history["loss"][0]


@pytest.mark.parametrize(("method", "search"), SETUPS)
def test_no_budget_is_exceeded(method, search):
    options = {"method": method, "line_search": search}
    for n in range(2, 25):
        by_gradients = so.minimize(rosenbrock, START, max_gradients=n // 2, **options)
        assert by_gradients.gradients == n // 2
        by_epochs = so.minimize(rosenbrock, START, max_equivalent_epochs=n, **options)
        assert n - 2 <= by_epochs.equivalent_epochs <= n
        assert by_epochs.stop is by_gradients.stop is so.Stop.BUDGET
        assert by_epochs.loss == pytest.approx(scipy.optimize.rosen(by_epochs.x))
    assert so.minimize(rosenbrock, START, max_iterations=4, **options).iterations == 4


@pytest.mark.parametrize(("search", "jit_compile"), [("wolfe", True), ("brent", False)])
def test_costs_are_the_evaluations_really_made(search, jit_compile):
    options = {"method": "cg", "line_search": search, "jit_compile": jit_compile, "gtol": 1e-5}
    calls = {"forward": 0, "backward": 0}

    def tick(name, value):
        def note(value):
            calls[name] += 1
            return value

        return tf.reshape(tf.numpy_function(note, [value], value.dtype), value.shape)

    @tf.custom_gradient
    def counted(x):
        return tick("forward", x), lambda upstream: tick("backward", upstream)

    result = so.minimize(lambda x: rosenbrock(counted(x)), START, **options)
    assert not result.compiled  # XLA cannot call Python, so this is the plain-graph fallback too
    assert result.stop is so.Stop.CONVERGED
    assert result.gradients == calls["backward"]
    assert result.equivalent_epochs == calls["forward"] + calls["backward"]
    assert result.history["equivalent_epochs"].iloc[-1] == result.equivalent_epochs


@pytest.mark.parametrize(("method", "slope_rtol"), [("cg", 0.1), ("lbfgs", 0.9)])
def test_every_step_meets_the_strong_wolfe_conditions(method, slope_rtol):
    points = [START]
    so.minimize(
        rosenbrock, START, method, gtol=1e-5, callback=lambda now: points.append(now.x.numpy())
    )
    assert len(points) > 15
    f, g = scipy.optimize.rosen, scipy.optimize.rosen_der
    for a, b in zip(points, points[1:], strict=False):
        assert f(b) <= f(a) + 1e-4 * g(a) @ (b - a)
        assert abs(g(b) @ (b - a)) <= slope_rtol * abs(g(a) @ (b - a)) * (1 + 1e-6)


def test_brent_finds_the_line_minimum_that_scipy_finds():
    direction = -scipy.optimize.rosen_der(START)
    result = so.minimize(
        rosenbrock, START, "cg", line_search=so.Brent(1e-6, 1e-5), max_iterations=1
    )
    oracle = scipy.optimize.minimize_scalar(
        lambda t: scipy.optimize.rosen(START + t * direction), (0, 1e-5), tol=1e-6
    )
    np.testing.assert_allclose(result.x, START + oracle.x * direction, rtol=1e-5)
    assert result.gradients == 2
    assert result.equivalent_epochs - 4 <= 1.2 * oracle.nfev


@pytest.mark.parametrize(("method", "search"), SETUPS)
def test_random_quadratics_reach_their_solution(method, search):
    f = QUADRATICS["float64"]
    for seed in range(15):
        solution = f.draw(seed, 10.0 ** (1 + seed % 3))
        result = so.minimize(f, f.x0, method, line_search=search, gtol=1e-6)
        np.testing.assert_allclose(result.x, solution, atol=1e-4)
        assert (np.diff(result.history["loss"]) <= 1e-10 * abs(result.loss)).all()


def test_cg_with_exact_searches_ends_within_the_dimension():
    f = QUADRATICS["float64"]
    for seed in range(5):
        solution = f.draw(seed, 10)
        result = so.minimize(
            f, f.x0, "cg", line_search=so.Wolfe(1e-6, 1e-7), max_iterations=12, gtol=0
        )
        np.testing.assert_allclose(result.x, solution, atol=1e-5)


@pytest.mark.parametrize("scale", [1e-10, 1.0, 1e10])
def test_float32_goes_past_the_loss_resolution_at_any_scale(scale):
    f = QUADRATICS["float32"]
    solution = f.draw(0, 100)
    f.scale.assign(scale)
    result = so.minimize(f, f.x0, gtol=0)
    assert result.x.dtype == np.float32
    assert result.stop is so.Stop.NO_PROGRESS
    # Comparing losses alone could only reach about the square root of float32's precision.
    np.testing.assert_allclose(result.x, solution, atol=5e-5)


@pytest.mark.parametrize(("method", "search"), SETUPS)
def test_a_loss_that_is_nan_outside_a_ball_still_converges(method, search):
    def barrier(x):
        return tf.reduce_sum((x - 0.02) ** 2) * 50 + 0 * tf.sqrt(0.01 - tf.reduce_sum(x**2))

    result = so.minimize(barrier, [-0.05, 0.0], method, line_search=search)
    np.testing.assert_allclose(result.x, 0.02, atol=1e-5)
    with pytest.raises(ValueError, match="not finite at the start"):
        so.minimize(barrier, [5.0, 5.0], method, line_search=search)


def test_segments_do_not_change_the_numbers():
    whole = so.minimize(rosenbrock, START)
    stepwise = so.minimize(rosenbrock, START, callback=lambda now: io.StringIO().write("a line"))
    assert whole.history["loss"].tolist() == stepwise.history["loss"].tolist()
    for kind in (bool, np.bool_, tf.constant):
        ended = so.minimize(rosenbrock, START, callback=lambda now, k=kind: k(now.iterations == 3))
        assert (ended.stop, ended.loss) == (so.Stop.CALLBACK, whole.history["loss"][3])


def test_a_long_call_shows_progress_and_answers_ctrl_c(capsys, request, monkeypatch):
    # A shell starts background jobs with Ctrl-C ignored, and the call would then never end.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    x0 = np.full(5000, -1.0)
    slow = keras.optimizers.SGD(1e-6)

    def bar(**options):  # it appears when the iterations begin
        threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
        return tqdm(**options)

    monkeypatch.setattr("secondorder.optim.solver.driver.tqdm", bar)
    clock = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        so.minimize(rosenbrock, x0, slow, max_gradients=10**12, gtol=0, progress=True)
    assert time.monotonic() - clock < 60  # the budget would last for years
    assert "loss=" in capsys.readouterr().err


def test_max_seconds_ends_a_run_that_has_no_other_limit(monkeypatch):
    ticks = itertools.count(step=0.01)
    monkeypatch.setattr("time.perf_counter", lambda: next(ticks))
    result = so.minimize(rosenbrock, START, keras.optimizers.SGD(1e-6), max_seconds=2)
    assert result.stop is so.Stop.BUDGET and result.gradients > 2000
    assert 2 <= next(ticks) < 2.2


def test_a_diverging_step_is_undone():
    result = so.minimize(rosenbrock, START, "SGD")
    assert result.method == "sgd"
    assert result.stop is so.Stop.DIVERGED
    assert result.loss == pytest.approx(scipy.optimize.rosen(result.x))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "newton"}, "Unknown method 'newton'.*'lbfgs'"),
        ({"method": "pcg"}, "needs a Keras model"),
        ({"line_search": "armijo"}, "Unknown line_search.*'brent'"),
        ({"method": "adam", "line_search": "brent"}, "applies to"),
        ({"max_gradients": 0}, "at least 1"),
        ({"max_iterations": 2.5}, "whole number"),
        ({"gtol": -1}, "gtol"),
        ({"x0": []}, "empty"),
        ({"x0": [np.nan, 1]}, "non-finite"),
        ({"f": lambda x: x}, "scalar"),
        ({"f": lambda x: tf.constant(1.0, "float64")}, "no gradient"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        so.minimize(**{"f": rosenbrock, "x0": START} | options)

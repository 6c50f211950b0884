"""CONVERGED must mean that the problem is solved, in any unit of the loss."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import secondorder as so
from secondorder.data import bundled

X = np.random.default_rng(0).uniform(-2, 2, (200, 2))
Y = np.sin(X[:, 0]) * X[:, 1]


def network(activation="tanh", last=None, seed=0):
    keras.utils.set_random_seed(seed)
    stack = layers.Dense(16, activation), layers.Dense(1, last)
    return keras.Sequential([keras.Input((2,)), *stack])


@pytest.mark.parametrize("unit", [1e-3, 1e-4])
def test_small_targets_are_fitted_as_well_as_without_a_gradient_test(unit):
    default, off = (so.fit(network(), X, unit * Y, **given) for given in ({}, {"gtol": 0}))
    assert default.loss <= 1.01 * off.loss
    assert default.stop is not so.Stop.CONVERGED


@pytest.mark.parametrize("least", [0.0, 3.0])
def test_the_default_test_is_free_of_units_and_an_explicit_gtol_is_absolute(least):
    unit, curvatures = tf.Variable(1.0, dtype="float64"), np.geomspace(1, 100, 20)

    def f(x):
        return unit * (least + tf.reduce_sum(curvatures * (x - 1) ** 2))

    results = []
    for value in (2.0**40, 1.0, 2.0**-40):
        unit.assign(value)
        results.append(so.minimize(f, np.zeros(20)))
        np.testing.assert_allclose(results[-1].x, 1, atol=1e-4)
    assert {(r.stop, r.gradients) for r in results} == {(so.Stop.CONVERGED, results[0].gradients)}
    absolute = so.minimize(f, np.zeros(20), gtol=1e-5)
    assert (absolute.stop, absolute.iterations) == (so.Stop.CONVERGED, 0)
    assert so.minimize(f, results[-1].x).stop is so.Stop.CONVERGED


@pytest.mark.parametrize("gtol", [None, 1e-5])
@pytest.mark.parametrize(("activation", "last"), [("relu", None), ("tanh", "sigmoid")])
def test_dead_and_saturated_units_are_named(activation, last, gtol):
    model = network(activation, last)
    model.layers[1 if last else 0].bias.assign_sub(200.0 + model.layers[1 if last else 0].bias * 0)
    result = so.fit(model, X, (Y > 0) * 1.0, gtol=gtol)
    assert result.stop is so.Stop.SATURATED


def test_a_fit_that_is_no_better_than_the_mean_is_named_and_a_weak_one_is_not():
    def linear():
        return keras.Sequential([keras.Input((2,)), layers.Dense(1)])

    mirrored = np.vstack([X, -X])  # Y is even, so no line explains any of it
    y = np.append(Y, Y)
    assert so.fit(linear(), mirrored, y).stop is so.Stop.NO_BETTER_THAN_CONSTANT
    assert so.fit(linear(), mirrored, y + 0.2 * mirrored[:, 0]).stop is so.Stop.CONVERGED


@pytest.mark.parametrize("seed", [0, 1])
def test_preconditioned_steps_do_not_saturate_an_autoencoder(seed):
    x = bundled.digits()[0][::20].reshape(-1, 14, 2, 14, 2).mean((2, 4)).reshape(-1, 196) / 255
    losses = {}
    for method in ("lbfgs", "pcg", "plbfgs"):
        keras.utils.set_random_seed(seed)
        hidden = [layers.Dense(n, "tanh") for n in (32, 8, 32)]
        model = keras.Sequential([keras.Input((196,)), *hidden, layers.Dense(196, "sigmoid")])
        losses[method] = so.fit(model, x, x, method=method, max_gradients=200).loss
    assert max(losses["pcg"], losses["plbfgs"]) < min(losses["lbfgs"], x.var(0).mean() / 2)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_stalled_run_is_advised_to_use_float64_only_if_it_does_not(dtype):
    result = so.minimize(lambda x: tf.reduce_sum(abs(x - 0.3)) + 1, np.zeros(1, dtype), gtol=0)
    assert result.stop is so.Stop.NO_PROGRESS
    assert ("float64" in result.message) == (dtype == "float32")
    assert "scale the variables" in str(result.stop) and "another start" in str(result.stop)


@pytest.mark.parametrize("method", ["cg", "lbfgs"])
def test_a_badly_scaled_fit_goes_on_where_only_its_gradient_has_fallen(method):
    """The model and first start of NIST's MGH10, on exact data, so that the minimum is 0."""
    t, start = np.arange(50, 130, 5.0), tf.constant([2.0, 400000, 25000], "float64")
    y = 0.0056 * np.exp(6181 / (t + 345))

    def f(b):
        return tf.reduce_sum((b[0] * tf.exp(b[1] / (t + b[2])) - y) ** 2)

    with tf.GradientTape() as tape:
        tape.watch(start)
        loss = f(start)
    fallen = 1e-5 * np.abs(tape.gradient(loss, start)).max()
    naive = so.minimize(f, start, method, max_gradients=200, gtol=fallen)
    assert naive.stop is so.Stop.CONVERGED and naive.loss > 1e6
    default = so.minimize(f, start, method, max_gradients=200)
    assert (default.stop, default.gradients) == (so.Stop.BUDGET, 200)
    assert default.loss < naive.loss


def test_the_advice_on_a_spent_budget_says_that_directions_start_anew():
    assert "anew" in so.minimize(lambda x: tf.reduce_sum(x**4), [3.0], max_gradients=2).message

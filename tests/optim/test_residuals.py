import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import secondorder as so

T = tf.constant(np.linspace(0, 2, 40)[:, None])


def network():
    keras.utils.set_random_seed(0)
    stack = [layers.Dense(n, a, dtype="float64") for n, a in ((8, "tanh"), (8, "tanh"), (1, None))]
    return keras.Sequential([keras.Input((1,), dtype="float64"), *stack])


def decay(model, rate):
    """The residuals of u' = -rate u with u(0) = 1."""
    with tf.GradientTape() as tape:
        tape.watch(T)
        u = model(T)
    return [tape.gradient(u, T) + rate * u, u[0] - 1]


@pytest.mark.parametrize(
    ("method", "error"), [("plbfgs", 1e-3), ("pcg", 3e-3), ("lbfgs", 1e-2), ("adam", 1)]
)
def test_it_solves_a_differential_equation(method, error):
    model = network()
    result = so.fit_residuals(model, lambda: decay(model, 2), method, max_gradients=300)
    assert result.loss == pytest.approx(sum(np.mean(r**2) for r in decay(model, 2)), rel=1e-9)
    assert result.loss < 0.5 * result.history["loss"][0]
    np.testing.assert_allclose(model(T), np.exp(-2 * T), atol=error)


def test_a_tf_function_sees_trial_weights_and_a_changed_coefficient():
    model, rates = network(), [2]
    residuals = tf.function(lambda: decay(model, rates[0]))
    residuals()
    for rates[0] in (2, 1):
        so.fit_residuals(model, residuals, max_gradients=200)
        np.testing.assert_allclose(model(T), np.exp(-rates[0] * T), atol=1e-2)


def test_seeded_probes_repeat_and_a_table_gives_the_run_of_fit():
    y, models = np.sin(T), [network() for _ in "abc"]
    runs = [
        so.fit_residuals(m, lambda m=m: m(T) - y, max_gradients=40).history["loss"]
        for m in models[:2]
    ]
    assert runs[0].equals(runs[1])
    model, other = models[2], network()
    ours = so.fit_residuals(model, lambda: model(T) - y, "cg", max_iterations=5)
    np.testing.assert_allclose(
        ours.x, so.fit(other, T, y, "mse", "cg", max_iterations=5).x, rtol=1e-7
    )


def test_points_that_are_drawn_anew_get_no_line_search():
    model = network()

    def residuals():
        return model(keras.random.normal([9, 1], dtype="float64"))

    with pytest.raises(ValueError, match="random numbers"):
        so.fit_residuals(model, residuals, "cg")
    assert so.fit_residuals(model, residuals, max_gradients=2).method == "adam"


def test_an_unknown_coefficient_is_fitted_or_named():
    model, rate = network(), tf.Variable(1.0, dtype="float64")
    observed = np.exp(-3 * T)
    with pytest.raises(ValueError, match="variable 'rate'.*keras.Variable"):
        so.fit_residuals(model, lambda: [*decay(model, rate), model(T) - observed])
    model.gain = rate
    with pytest.raises(ValueError, match="variable 'gain'"):
        so.fit(model, T, observed, lambda y, u: (y - model.gain * u) ** 2)
    teacher = network()
    with pytest.raises(ValueError, match="not among the model's weights"):
        so.fit_residuals(model, lambda: model(T) - teacher(2 * T))
    teacher.trainable = False
    so.fit_residuals(model, lambda: model(T) - teacher(2 * T), max_gradients=1)

    model.k = keras.Variable(1.0, dtype="float64")
    so.fit_residuals(
        model, lambda: [*decay(model, model.k), model(T) - observed], max_gradients=300
    )
    assert model.k.numpy() == pytest.approx(3, abs=0.01)


def test_a_float32_input_does_not_round_the_points_of_a_float64_model():
    model = keras.Sequential([keras.Input((1,)), layers.Dense(1, dtype="float64")])
    assert so.fit_residuals(model, lambda: model(T) - T / 3, "lbfgs", gtol=0).loss < 1e-25
    assert model.inputs[0].dtype == "float32"


@pytest.mark.parametrize(
    ("residuals", "message"),
    [
        (lambda model: None, "must return a tensor"),
        (lambda model: [], "must return a tensor"),
        (lambda model: model(T[:0]), "empty tensor"),
        (lambda model: T, "no gradient"),
    ],
)
def test_bad_residuals_are_named(residuals, message):
    model = network()
    with pytest.raises(ValueError, match=message):
        so.fit_residuals(model, lambda: residuals(model))

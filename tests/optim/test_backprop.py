"""The NumPy gradient of plain networks equals TensorFlow's, and takes no network that differs."""

import keras
import numpy as np
import pytest
from keras import layers, losses
from keras.regularizers import L2

import secondorder as so
from secondorder.optim.objectives import backprop
from secondorder.optim.objectives.arrays import Examples
from secondorder.optim.objectives.losses import Criterion
from secondorder.optim.objectives.supervised import ModelObjective
from secondorder.optim.preconditioners.exact import DenseFactors

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(40, 4)), RNG.uniform(size=(40, 3))
LABELS, WEIGHTS = RNG.integers(0, 3, 40), RNG.uniform(0, 2, 40)


def network(hidden="tanh", last=None, dtype="float64", between=None, **options):
    stack = [
        layers.Dense(5, hidden, kernel_regularizer=L2(0.125), **options, dtype=dtype),
        *([between(0.5, dtype=dtype)] if between else []),
        layers.Dense(4, hidden, use_bias=False, dtype=dtype),
        layers.Dense(3, last, bias_regularizer=L2(0.25), dtype=dtype),
    ]
    model = keras.Sequential([keras.Input((4,), dtype=dtype), *stack])
    model.set_weights([RNG.normal(size=w.shape) for w in model.weights])
    return model


@pytest.mark.parametrize(
    ("hidden", "last", "loss", "y", "weights", "dtype"),
    [
        ("tanh", None, "mse", Y, [], "float64"),
        ("relu", "sigmoid", losses.MeanSquaredError(), Y, WEIGHTS, "float32"),
        ("sigmoid", "sigmoid", "binary_crossentropy", Y, WEIGHTS, "float64"),
        (None, None, losses.BinaryCrossentropy(from_logits=True), Y, [], "float32"),
        ("relu", "softmax", "categorical_crossentropy", np.eye(3)[LABELS], WEIGHTS, "float32"),
        ("tanh", None, losses.SparseCategoricalCrossentropy(True), LABELS, [], "float64"),
    ],
)
def test_loss_gradient_factors_and_probes(hidden, last, loss, y, weights, dtype):
    model = network(hidden, last, dtype)
    found = []
    for in_python in (True, False):
        objective = ModelObjective(model, Criterion.of(loss), Examples(X, y, weights))
        objective.prepare(in_python)
        assert bool(objective.backprop) == in_python
        w = objective.start.numpy()
        factors = keras.tree.flatten(DenseFactors(objective, 0.3, 10).refresh(w, 0)[0])[:-1]
        found.append([*objective.on_arrays("value")(w), *objective.on_arrays("gradient")(w)])
        found[-1] += map(np.asarray, factors)
    for ours, theirs in zip(*found, strict=True):
        assert ours.dtype == dtype
        tolerance = 1000 * np.finfo(dtype).eps * abs(theirs).max()
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    ("last", "loss"),
    [(None, "mse"), ("sigmoid", "binary_crossentropy"), ("softmax", "categorical_crossentropy")],
)
def test_the_covariance_of_the_probes_is_the_hessian_of_a_linear_model(last, loss):
    model = keras.Sequential([keras.Input((4,)), layers.Dense(3, last, dtype="float64")])
    examples = Examples(X, np.eye(3)[LABELS], WEIGHTS)
    plain = backprop.recognise(model, Criterion.of(loss), examples, "float64")
    w = np.linspace(-1, 1, 15)
    hessian = [(plain.gradient(w + 1e-6 * e)[1] - plain.gradient(w)[1]) / 1e-6 for e in np.eye(15)]
    samples = np.array([plain.probe(w, seed)[0] for seed in range(2000)])
    np.testing.assert_allclose(samples.T @ samples / 2000, hessian, atol=0.1 * np.max(hessian))


class Doubled(losses.MeanSquaredError):
    def call(self, y_true, y_pred):
        return 2 * super().call(y_true, y_pred)


def mean_squared_error(y, output):
    return abs(y - output)


@pytest.mark.parametrize(
    ("options", "loss"),
    [
        ({"hidden": "gelu"}, "mse"),
        ({"last": "softmax"}, "mse"),
        ({"between": layers.Rescaling}, "mse"),
        ({"between": layers.Dropout}, "mse"),
        ({"activity_regularizer": "l2"}, "mse"),
        ({"bias_regularizer": "l1"}, "mse"),
        ({"trainable": False}, "mse"),
        ({}, "mae"),
        ({}, Doubled()),
        ({}, mean_squared_error),
        ({}, losses.MeanSquaredError("sum")),
        ({}, "binary_crossentropy"),
        ({"last": "sigmoid"}, losses.BinaryCrossentropy(label_smoothing=0.1)),
        ({"last": "softmax"}, losses.CategoricalCrossentropy(axis=0)),
    ],
)
def test_anything_else_is_left_to_tensorflow(options, loss):
    model = network(**options)
    assert not backprop.recognise(model, Criterion.of(loss), Examples(X, Y, []), "float64")


def test_a_plain_network_is_never_traced(monkeypatch):
    monkeypatch.setattr("tensorflow.function", None)
    for method in ("pcg", "plbfgs"):
        result = so.fit(network(), X, Y, method=method, validation_data=(X, Y), max_gradients=30)
        assert result.val_loss == result.loss < result.history["loss"][0]

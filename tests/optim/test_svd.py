import keras
import numpy as np
import pytest
from keras import layers

import secondorder as so
from secondorder.models.dense import Stack
from secondorder.optim.regression import low_rank_regression, rank_floor

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (40, 8))
Y = X @ RNG.normal(size=(8, 3)) @ RNG.normal(size=(3, 6)) / 4


def network(*widths, activation="tanh", output=None):
    hidden = [layers.Dense(width, activation, dtype="float64") for width in widths]
    return keras.Sequential(
        [keras.Input((8,), dtype="float64"), *hidden, layers.Dense(6, output, dtype="float64")]
    )


def error(model):
    return np.mean((model(X).numpy() - Y) ** 2)


def test_one_hidden_layer_gets_the_truncated_regression_matrix():
    y = Y + RNG.normal(size=Y.shape)
    u, s, vt = np.linalg.svd(np.linalg.lstsq(np.column_stack([X, np.ones(40)]), y)[0])
    model = network(2)
    so.svd_initialize(model, X, y)
    kernel, bias, head, offset = model.get_weights()
    into = np.vstack([kernel, bias])
    np.testing.assert_allclose(into.T @ into, np.eye(2), atol=1e-12)
    np.testing.assert_allclose(into @ head, u[:, :2] * s[:2] @ vt[:2], atol=1e-6)
    assert not offset.any()


@pytest.mark.parametrize(
    ("widths", "activation"), [((3,), "tanh"), ((12,), "sigmoid"), ((5, 4, 3), "tanh")]
)
def test_a_rescaled_start_fits_a_linear_map_without_training(widths, activation):
    model = network(*widths, activation=activation)
    so.svd_initialize(model, X, Y, scale=0.001)
    assert error(model) < 1e-8


def test_training_between_layers_improves_a_deep_start():
    plain, refined = network(4, 4), network(4, 4)
    refined.set_weights(plain.get_weights())
    so.svd_initialize(plain, X, Y)
    so.svd_initialize(refined, X, Y, refine=100)
    assert error(refined) < error(plain) < Y.var()


def test_truncation_is_not_the_best_map_of_its_rank():
    x = np.diag([1.0, 10.0])
    y = x @ np.diag([2.0, 1.0])
    fits = [x @ np.matmul(*low_rank_regression(x, y, 1, best)) for best in (False, True)]
    assert [np.sum((fit - y) ** 2) for fit in fits] == pytest.approx([100, 4])


def test_training_approaches_the_rank_floor_and_never_passes_it():
    stack = Stack((8, 2, 6))
    model = stack.build("float64")
    model.set_weights(stack.glorot(RNG))
    floor = rank_floor(Y, 2)
    assert floor < so.fit(model, X, Y, method="pcg").loss < 1.01 * floor


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (lambda: network(), Y, "hidden layer"),
        (lambda: network(3, activation="relu"), Y, "nearly linear"),
        (lambda: network(3, output="softmax"), Y, "linear output"),
        (lambda: network(3), Y[:, :2], "6 columns"),
    ],
)
def test_unsuitable_input_is_named_and_leaves_the_weights(model, y, message):
    model = model()
    before = model.get_weights()
    with pytest.raises(ValueError, match=message):
        so.svd_initialize(model, X, y)
    assert all((a == b).all() for a, b in zip(before, model.get_weights(), strict=True))

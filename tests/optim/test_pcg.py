import keras
import numpy as np
import pytest
import scipy.linalg
import scipy.sparse.linalg
import scipy.special
import tensorflow as tf
from keras import layers

import secondorder as so
from secondorder.models.dense import Stack
from secondorder.optim.objectives.arrays import Examples
from secondorder.optim.objectives.losses import Criterion
from secondorder.optim.objectives.supervised import ModelObjective
from secondorder.optim.preconditioners import estimated as probed_factors
from secondorder.optim.preconditioners.exact import DenseFactors, has_exact_factors
from secondorder.studies import peers, teachers
from secondorder.studies.precision import runs as precision

RNG = np.random.default_rng(0)
X = RNG.normal(size=(90, 6))


def damped(matrix):
    return matrix + 0.3 * np.diag(matrix).mean() * np.eye(len(matrix))


@pytest.mark.parametrize(("bias", "chunk_size"), [(True, None), (False, 20)])
def test_the_preconditioner_is_the_kronecker_formula(bias, chunk_size):
    stack = Stack((6, 5, 4, 3), bias)
    weights = stack.uniform(RNG, 2)
    model = stack.build("float64")
    model.set_weights(weights)
    objective = ModelObjective(model, Criterion.of("mse"), Examples(X, X[:, :3], []), chunk_size)
    exact = DenseFactors(objective, 0.3, 10)
    exact.refresh(0 * objective.start, 0)
    factors, _ = exact.refresh(objective.start, 0)
    vector = RNG.normal(size=stack.parameters)

    blocks = [np.vstack(weights[i : i + 1 + bias]) for i in range(0, len(weights), 1 + bias)]
    inputs, slopes, z = [], [], X
    for block in blocks:
        inputs.append(np.column_stack([z, np.ones(90)]) if bias else z)
        z = np.tanh(inputs[-1] @ block)
        slopes.append(1 - z**2)
    responses = [np.eye(3)]
    for i in (1, 0):
        kernel = blocks[i + 1][: stack.sizes[i + 1]]
        responses.insert(0, kernel @ responses[0] @ kernel.T * (slopes[i].T @ slopes[i] / 90))
    rights = [*map(damped, responses[:2]), np.eye(3)]
    metric = scipy.linalg.block_diag(
        *(np.kron(damped(a.T @ a / 90), s) for a, s in zip(inputs, rights, strict=True))
    )
    np.testing.assert_allclose(
        exact.kronecker.apply(tf.constant(vector), factors),
        np.linalg.solve(metric, vector),
        rtol=1e-9,
    )


def test_on_least_squares_it_keeps_pace_with_linear_preconditioned_cg():
    x = RNG.normal(size=(200, 40)) * np.geomspace(0.01, 1, 40)
    y = x @ RNG.normal(size=(40, 1)) + RNG.normal(size=(200, 1))
    model = keras.Sequential([keras.Input((40,)), layers.Dense(1, use_bias=False, dtype="float64")])
    moment, steps = x.T @ x / 200, []
    solution, _ = scipy.sparse.linalg.cg(
        moment,
        x.T @ y[:, 0] / 200,
        model.get_weights()[0][:, 0],
        rtol=1e-8,
        M=np.linalg.inv(damped(moment)),
        callback=steps.append,
    )
    result = so.fit(model, x, y, method="pcg", max_gradients=3 * len(steps), gtol=0)
    assert result.loss - np.mean((x @ solution - y[:, 0]) ** 2) < 1e-9


def test_it_needs_a_fraction_of_the_gradients_of_scipys_cg():
    x, y, _, _ = teachers.problem("A3", 0)
    stack, start = teachers.network("A3"), teachers.random_start("A3", 0)
    oracle = peers.scipy_minimize("CG", peers.numpy_gradient(stack, start, x, y), start, 1000)
    model = stack.build("float64")
    model.set_weights(start)
    result = so.fit(model, x, y, method="pcg", max_gradients=200, gtol=0)
    assert result.loss < oracle.history["loss"].iloc[-1]
    assert result.gradients < 1.3 * result.iterations
    assert (np.diff(result.history["loss"]) < 0).all()


@pytest.mark.parametrize("search", ["wolfe", "brent"])
def test_a_functional_classifier_with_separate_activations_and_a_frozen_layer(search):
    keras.utils.set_random_seed(0)
    inputs = keras.Input((3, 2))
    frozen = layers.Dense(12, "elu", trainable=False)
    z = layers.Dropout(0.2)(
        layers.LeakyReLU()(layers.Dense(12, use_bias=False)(layers.Flatten()(inputs)))
    )
    model = keras.Model(inputs, layers.Dense(3, "softmax")(frozen(z)))
    before = frozen.get_weights()[0]
    labels = np.eye(3)[(X[:, 0] * X[:, 1] > 0) + (X[:, 2] > 0) * 1]
    result = so.fit(
        model,
        X.reshape(-1, 3, 2),
        labels,
        "categorical_crossentropy",
        "pcg",
        max_gradients=200,
        line_search=search,
        training=False,
    )
    assert result.loss < 0.05
    assert (frozen.get_weights()[0] == before).all()


def residual():
    inputs = keras.Input((6,))
    return keras.Model(inputs, layers.Add()([inputs, layers.Dense(6)(inputs)]))


def stack_with(layer):
    return keras.Sequential([keras.Input((6,)), layers.Dense(6), layer, layers.Dense(6)])


@pytest.mark.parametrize(
    "build",
    [
        residual,
        lambda: stack_with(layers.BatchNormalization()),
        lambda: stack_with(layers.Dense(6, "softmax")),
    ],
)
@pytest.mark.filterwarnings("ignore:.*never saw data")
def test_it_takes_models_that_are_no_dense_stack(build):
    keras.utils.set_random_seed(0)
    y = (X - X.mean(1, keepdims=True)) / 4  # of rank five, which a softmax of six can pass on
    assert so.fit(build(), X, y, method="pcg", max_gradients=150).loss < 0.03 * np.var(y)


@pytest.mark.parametrize(
    ("loss", "activation", "chunk_size"),
    [("mse", None, None), ("mse", "sigmoid", 40), ("binary_crossentropy", "sigmoid", None)],
)
def test_the_probes_have_the_gauss_newton_matrix_as_their_covariance(loss, activation, chunk_size):
    model = keras.Sequential([keras.Input((6,)), layers.Dense(1, activation, dtype="float64")])
    w, weights = np.linspace(-1, 1, 7), np.linspace(0.5, 2, 90)
    model.set_weights([w[:6, None], w[6:]])
    examples = Examples(X, (X[:, :1] > 0) * 1.0, weights)
    objective = ModelObjective(model, Criterion.of(loss), examples, chunk_size)
    probe = objective.bound("probe", objective.flat_probe, tf.constant(0))
    samples = np.array([probe(objective.start, np.int32(seed))[0] for seed in range(2000)])

    design = np.column_stack([X, np.ones(90)])
    p = scipy.special.expit(design @ w)
    slope = p * (1 - p) if activation else 1
    curvature = weights * (2 * slope**2 if loss == "mse" else slope)
    expected = design.T * curvature @ design / 90
    np.testing.assert_allclose(samples.T @ samples / 2000, expected, atol=0.1 * expected.max())


def test_the_factors_of_a_large_embedding_are_smaller_than_its_weights():
    tokens = keras.Input((3,), dtype="int32")
    model = keras.Sequential(
        [tokens, layers.Embedding(20000, 8), layers.Flatten(), layers.Dense(1)]
    )
    ids = np.random.default_rng(0).integers(0, 20000, (90, 3))
    objective = ModelObjective(model, Criterion.of("mse"), Examples(ids, X[:, :1], []))
    factors, spent = probed_factors.ProbedFactors(objective, 0.03, 20).refresh(objective.start, 5)
    assert spent == 5
    assert sum(f.size for pair in factors for f in pair) < model.count_params()
    assert so.fit(model, ids, X[:, 0], method="plbfgs", max_gradients=60).loss < 1e-4


def objective_of(stack, rows):
    x, y = (np.ones((rows, n), "float32") for n in (stack.sizes[0], stack.sizes[-1]))
    return ModelObjective(stack.build("float32"), Criterion.of("mse"), Examples(x, y, []))


@pytest.mark.parametrize("method", [so.PCG(), so.PLBFGS()])
@pytest.mark.parametrize("sizes", [(8000, 8, 1), (20, 4000, 1), (5, 900, 900, 1)])
def test_the_factors_of_a_wide_layer_are_smaller_than_the_weights(method, sizes):
    objective = objective_of(Stack(sizes), 50)
    objective.prepare(True)
    factors, _ = method.preconditioner(objective).refresh(objective.start, 2)
    assert sum(np.size(f) for pair in factors for f in pair) < Stack(sizes).parameters


def test_the_widest_recorded_runs_keep_their_exact_factors():
    for stack in (precision.network("4mio", 5), teachers.network("C1"), Stack((784, 48, 10))):
        objective = objective_of(stack, precision.rows(stack))
        objective.prepare(True)
        assert has_exact_factors(objective)

"""Dropout, random layers and BatchNormalization act as they do in ``model.fit``."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import secondorder as so

RNG = np.random.default_rng(0)
X = RNG.normal(size=(1150, 10)).astype("float32")
Y = (0.6 * X[:, :1] + 0.5 * RNG.normal(size=(1150, 1))).astype("float32")
TRAIN, HELD_OUT = (X[:150], Y[:150]), (X[150:], Y[150:])


def network(middle, width=8):
    keras.utils.set_random_seed(0)
    inputs = keras.Input((10,))
    return keras.Model(inputs, layers.Dense(1)(middle()(layers.Dense(width, "relu")(inputs))))


def error(model, x, y):
    return np.mean((model(x, training=False) - y) ** 2)


def test_dropout_regularises_as_well_as_in_keras():
    ours, theirs = (network(lambda: layers.Dropout(0.5), 64) for _ in range(2))
    result = so.fit(ours, *TRAIN)
    theirs.compile("adam", "mse", steps_per_execution=1000)
    batches = tf.data.Dataset.from_tensor_slices(TRAIN).shuffle(150).batch(30).repeat(100)
    theirs.fit(batches, shuffle=False, verbose=0)
    assert result.method == "adam"
    assert error(ours, *HELD_OUT) < 1.1 * error(theirs, *HELD_OUT) < HELD_OUT[1].var()


class Noise(layers.Layer):
    def __init__(self, draw):
        super().__init__()
        self.draw = draw

    def call(self, x):
        return x + self.draw(tf.shape(x))

    def compute_output_shape(self, shape):
        return shape


@pytest.mark.parametrize(
    "middle",
    [
        lambda: lambda h: layers.Dropout(0.5)(h, training=True),
        lambda: Noise(keras.random.normal),
        lambda: Noise(tf.random.normal),
    ],
)
def test_a_layer_that_always_draws_gets_fresh_numbers_and_no_line_search(middle):
    model = network(middle)
    with pytest.raises(ValueError, match="random numbers.*defaults"):
        so.fit(model, *TRAIN, method="lbfgs", training=False)
    still = so.fit(model, *TRAIN, method=keras.optimizers.SGD(0.0), max_gradients=30)
    assert still.history["loss"].nunique() >= 30
    theirs = np.mean([error(model, *TRAIN) for _ in range(30)])
    assert still.history["loss"].mean() == pytest.approx(theirs, rel=0.1)


def test_a_compiled_loop_in_chunks_draws_afresh_too():
    model, options = network(lambda: layers.Dropout(0.5)), {"jit_compile": True, "chunk_size": 50}
    still = so.fit(model, *TRAIN, method=keras.optimizers.SGD(0.0), max_gradients=9, **options)
    assert still.compiled and still.history["loss"].nunique() == 10


def test_inference_mode_turns_dropout_off_and_keeps_the_statistics():
    norm = layers.BatchNormalization()
    model = network(lambda: keras.Sequential([norm, layers.Dropout(0.5)]))
    with pytest.raises(ValueError, match="training=False"):
        so.fit(model, *TRAIN, method="pcg")
    result = so.fit(model, *TRAIN, method="pcg", max_gradients=20, training=False)
    assert result.loss == pytest.approx(error(model, *TRAIN), rel=1e-5)
    assert result.loss < 0.5 * result.history["loss"][0] and not norm.moving_mean.numpy().any()


@pytest.mark.parametrize("method", ["auto", "adam"])
def test_batch_normalization_stores_the_statistics_of_the_data(method):
    model, (x, y), seen = network(layers.BatchNormalization), TRAIN, []
    result = so.fit(
        model,
        5 * x + 3,
        y,
        method=method,
        max_gradients=25,
        validation_data=HELD_OUT,
        callback=lambda now: seen.append(error(model, *HELD_OUT)),
    )
    norm, hidden = model.layers[2], model.layers[1](5 * x + 3).numpy()
    np.testing.assert_allclose(norm.moving_mean, hidden.mean(0), rtol=1e-4)
    np.testing.assert_allclose(norm.moving_variance, hidden.var(0), rtol=1e-4)
    assert result.loss == pytest.approx(error(model, 5 * x + 3, y), rel=1e-4)
    assert result.loss < 0.9 * result.history["loss"][0] and norm.momentum == 0.99
    np.testing.assert_allclose(result.history["val_loss"][1:], seen, rtol=1e-4)


def test_layers_whose_state_cannot_be_followed_are_refused():
    with pytest.raises(ValueError, match="chunk_size.*BatchNormalization"):
        so.fit(network(layers.BatchNormalization), *TRAIN, chunk_size=50)
    model = network(lambda: layers.SpectralNormalization(layers.Dense(3)))
    with pytest.raises(ValueError, match="changes '.*(kernel|vector_u)'.*training=False"):
        so.fit(model, *TRAIN)

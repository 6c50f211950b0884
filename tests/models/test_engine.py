"""The compiled engine against Keras' Conv2D model, on this processor and on narrower ones."""

import subprocess
import sys
from dataclasses import replace

import keras
import numpy as np
import pytest
import tensorflow as tf

from secondorder.data.images import Images
from secondorder.models.engine import vectors
from secondorder.models.engine.training import FlatWeights, FourierEngine, Groups
from secondorder.models.residual import Residual
from secondorder.studies.learners import EngineLearner, KerasLearner
from secondorder.studies.training import cross_entropy

# Networks that differ only in their layout, depth or kernel share their compiled code.
ONE_FILTER = Residual("sequential", 3, 1, 16, "relu", channels=1)
WIDE = Residual("sequential", 2, 16, 2, "relu", channels=3)
BETWEEN = Residual("sequential", 3, 2, 4, "sigmoid", channels=3, coupling=0.5)
NETWORKS = [
    *(replace(ONE_FILTER, kernel=kernel) for kernel in (1, 2, 4, 6, 8, 16, 17)),
    replace(ONE_FILTER, layout="parallel"),
    replace(ONE_FILTER, depth=1),
    WIDE,
    replace(WIDE, layout="parallel"),
    BETWEEN,
]


def pictures(network, count):
    rng = np.random.default_rng(0)
    pixels = rng.integers(256, size=(count, 32, 32, network.channels), dtype="uint8")
    return Images(pixels, rng.integers(10, size=count), 32)


def started(network, rate=1e-3, threads=1):
    engine = FourierEngine(network, rate, threads)
    engine.weights.set([w + 0.05 * (w.ndim == 1) for w in network.start(seed=0)])
    return engine


def assert_matches_keras(network):
    engine, model, data = started(network), network.build(), pictures(network, 35)
    model.set_weights(engine.weights.get())
    with tf.GradientTape() as tape:
        logits = model(np.float32(data.pictures / 255))
        loss = cross_entropy()(data.labels, logits)
    batch, gradient = Groups.of(data.pictures, data.labels), FlatWeights(network)
    ours, gradient.flat[...] = engine.gradient(batch)
    assert ours == pytest.approx(float(loss), rel=1e-5)
    np.testing.assert_allclose(engine.predict(batch), logits, atol=2e-5 * np.abs(logits).max())
    # A unit within rounding of ReLU's kink may fall on either side.
    tolerance = 5e-3 if network.activation == "relu" else 2e-5
    for found, wanted in zip(gradient.get(), tape.gradient(loss, model.weights), strict=True):
        np.testing.assert_allclose(found, wanted, atol=tolerance * np.abs(wanted).max())


@pytest.mark.parametrize("network", NETWORKS, ids=str)
def test_its_logits_and_gradients_are_those_of_keras(network):
    assert_matches_keras(network)


@pytest.mark.skipif(vectors.LANES == 4, reason="this processor has the narrowest vectors already")
def test_narrower_vectors_give_the_same_gradient(tmp_path):
    script = """if True:
        import sys, llvmlite.binding as llvm, numpy as np
        features = llvm.get_host_cpu_features()
        dropped = "avx512" if features.get("avx512f") else "avx"
        features.update({name: False for name in features if name.startswith(dropped)})
        llvm.get_host_cpu_features = lambda: features
        from secondorder.models.engine.training import LANES, FourierEngine, Groups
        from secondorder.models.residual import Residual
        given = np.load("given.npz")
        engine = FourierEngine(Residual("sequential", 2, 16, 2, "relu", channels=3), 0)
        engine.weights.flat[...] = given["weights"]
        np.save(f"{LANES}.npy", engine.gradient(Groups.of(given["x"], given["y"]))[1])
    """
    engine, data = started(WIDE), pictures(WIDE, 35)
    np.savez(tmp_path / "given.npz", weights=engine.weights.flat, x=data.pictures, y=data.labels)
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    wanted = engine.gradient(Groups.of(data.pictures, data.labels))[1]
    found = np.load(tmp_path / f"{vectors.LANES // 2}.npy")
    np.testing.assert_allclose(found, wanted, atol=1e-4 * np.abs(wanted).max())


def test_its_steps_are_those_of_the_spectral_keras_model_and_either_resumes_the_other():
    engine, model, data = started(BETWEEN), BETWEEN.build(spectral=True), pictures(BETWEEN, 12)
    model.compile(keras.optimizers.RMSprop(engine.rate), cross_entropy())
    ours, theirs = EngineLearner(engine, data), KerasLearner(model, data)
    batches = [(np.arange(7),), (np.arange(7, 12),)] * 2
    for leader, follower in ((ours, theirs), (theirs, ours)):
        follower.set_state(leader.get_state())
        assert list(ours.train(batches)) == pytest.approx(list(theirs.train(batches)), rel=1e-3)
    assert engine.steps == model.optimizer.iterations == 8


def test_two_threads_give_the_very_same_numbers():
    data = pictures(ONE_FILTER, 150)
    one, two = started(ONE_FILTER), started(ONE_FILTER, threads=2)
    for rows in (slice(None), slice(3), slice(70)):
        batch = Groups.of(data.pictures[rows], data.labels[rows])
        assert one.step(batch) == two.step(batch)
    assert np.array_equal(one.weights.flat, two.weights.flat)


def test_a_diverging_run_shows_in_its_loss():
    engine, data = started(ONE_FILTER, rate=1e30), pictures(ONE_FILTER, 5)
    losses = [engine.step(Groups.of(data.pictures, data.labels)) for _ in range(3)]
    assert np.isfinite(losses).tolist() == [True, False, False]


@pytest.mark.parametrize("change", [{"kernel": 18}, {"side": 16}])
def test_it_refuses_shapes_that_would_wrap_around(change):
    with pytest.raises(ValueError, match="kernel up to 17"):
        FourierEngine(replace(ONE_FILTER, **change), 1e-3)


def test_the_exponential_is_good_to_float32():
    def trace(x, y):
        for i in vectors.loop(64):
            y[i] = vectors.exp(x[i])

    x = np.linspace(-45, 45, 64 * vectors.LANES, dtype="float32")
    y = np.empty_like(x)
    vectors.compiled(trace, {"x": vectors.VECTOR, "y": vectors.VECTOR})(x=x, y=y)
    np.testing.assert_allclose(y, np.exp(x.astype("float64").clip(-40, 40)), rtol=2e-7)

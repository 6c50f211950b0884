"""What only a real GPU can show. Without one, these tests are skipped."""

import numpy as np
import pytest

import secondorder as so
from secondorder.float32 import true_float32
from secondorder.models.dense import Stack
from secondorder.runs import devices
from secondorder.runs.spec import Context
from secondorder.runs.sweep import sweep
from secondorder.studies.teachers import TeacherRun

pytestmark = pytest.mark.gpu
GPU = "/GPU:0"
METHODS = ("cg", "pcg", "lbfgs", "plbfgs", "sgd", "rmsprop", "adadelta", "adam")


@pytest.fixture(autouse=True)
def gpus():
    if not (found := devices.Hardware.find().gpus):
        pytest.skip("There is no GPU that TensorFlow can use.")
    return found


def trained(device, method, dtype="float64", **options):
    import tensorflow as tf

    stack, rng = Stack((64, 32, 16)), np.random.default_rng(0)
    x, y = stack.examples(stack.glorot(rng), rng, 256)
    with tf.device(device):
        model = stack.build(dtype)
        model.set_weights(stack.glorot(rng))
        return model, so.fit(model, x, y, "mse", method, max_iterations=5, **options)


def places(device):
    """Every device that holds parameters during and after a compiled run."""
    seen = []
    model, _ = trained(device, "cg", jit_compile=True, callback=lambda p: seen.append(p.x))
    tensors = [*seen, *(weight.value for weight in model.weights)]
    return sorted({tensor.device.split("device:")[1] for tensor in tensors})


def test_float32_products_agree_with_float64():
    """TF32 would be off by about 3e-4, and float32 is off by less than 1e-6."""
    import tensorflow as tf

    a, b = np.random.default_rng(0).normal(size=(2, 512, 512)).astype("float32")
    exact = a.astype("float64") @ b
    compiled = tf.function(tf.matmul, jit_compile=True)
    with tf.device(GPU), true_float32():
        for product in (tf.matmul(a, b), compiled(tf.constant(a), tf.constant(b))):
            assert np.linalg.norm(product - exact) < 1e-5 * np.linalg.norm(exact)


def test_fit_multiplies_in_true_float32():
    """The teacher's own weights give a loss near 1e-13 in float32, and near 1e-7 in TF32."""
    import tensorflow as tf

    stack, rng = Stack((512, 512, 64)), np.random.default_rng(0)
    x, y = stack.examples(weights := stack.glorot(rng), rng, 512)
    with tf.device(GPU):
        model = stack.build("float32")
        model.set_weights(weights)
        result = so.fit(model, x, y, "mse", max_iterations=1)
    assert result.history["loss"].iloc[0] < 1e-10 * y.var()


def test_the_parameters_stay_on_the_gpu():
    assert places(GPU) == [GPU[1:]]


@pytest.mark.parametrize("method", METHODS)
def test_each_method_gives_its_cpu_result(method):
    ours, expected = (trained(device, method)[1].history["loss"] for device in (GPU, "/CPU:0"))
    np.testing.assert_allclose(ours, expected, rtol=1e-5)


def test_a_sweep_has_one_worker_for_each_gpu(gpus, capfd):
    records = []
    specs = [TeacherRun("A1", "A1", "rmsprop", 20, seed) for seed in range(2 * len(gpus))]
    sweep(specs, records.append, Context())
    assert f"with {len(gpus)} worker" in capfd.readouterr().err
    assert {record["provenance"]["device"] for record in records} <= set(gpus.values())
    assert not any(record["provenance"]["tf32"] for record in records)

import keras
import numpy as np
import pytest
import tensorflow as tf

import secondorder as so
from secondorder.optim.objectives import blas, cache
from secondorder.optim.solver.loop import Loop
from secondorder.studies import precision, published
from secondorder.studies.precision.runs import PrecisionRun, running_mean_error


def float_types(graph):
    """The floating-point types of every tensor in a graph and in the functions that it calls."""
    definition = graph.as_graph_def()
    nodes = [*definition.node, *(n for f in definition.library.function for n in f.node_def)]
    codes = {
        code for n in nodes for a in n.attr.values() for code in (a.type, *a.list.type) if code
    }
    assert sum(node.op == "MatMul" for node in nodes) >= 2
    return {tf.as_dtype(code).name for code in codes if tf.as_dtype(code).is_floating}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("method", ["cg-brent", "rmsprop", "cg", "pcg"])
def test_a_run_is_in_one_precision_throughout(method, dtype):
    spec = PrecisionRun("3k", 2, 4, method, dtype, 0, budget=20)
    x, y, start = precision.task("3k", 2, 4, 0)
    model = spec.stack.build(dtype)
    model.set_weights(start)
    cache._shelves.clear()
    result = so.fit(model, x, y, **spec.training_options(), jit_compile=True)
    assert result.loss < result.history["loss"][0]

    (shelf,) = cache._shelves.values()
    (loop,) = [item for item in shelf.values() if isinstance(item, Loop)]
    traced = [item for item in shelf.values() if item is not loop]
    traced += loop.start._list_all_concrete_functions() + loop.run._list_all_concrete_functions()
    for function in traced:
        assert float_types(function.graph) == {dtype}


def test_the_largest_networks_have_the_printed_sizes():
    for row in published.table("table_4_1").itertuples():
        stack = precision.network("4mio", row.n_hidden_layers)
        assert stack.build("float32").count_params() == row.n_parameters


def test_hidden_arguments_have_the_spread_that_the_text_derives():
    x, _, start = precision.task("300k", 1, 4, 0)
    assert (x @ start[0]).std() == pytest.approx(4 / 3, rel=0.01)


def test_the_running_mean_rounds_like_a_loop_and_keeps_the_gradient():
    output = tf.constant(np.random.default_rng(0).normal(size=(300, 100)), "float32")
    total = np.float32(0)
    for value in output.numpy().ravel():
        total += value * value
    with tf.GradientTape() as tape:
        tape.watch(output)
        loss = running_mean_error(0 * output.numpy(), output)
    assert loss.numpy() == total / np.float32(30000) != np.mean(output.numpy() ** 2)
    np.testing.assert_allclose(tape.gradient(loss, output), 2 * output / 30000, rtol=1e-6)


@pytest.mark.parametrize(
    "method, chunk_size, dtype, atol",
    [
        ("cg", None, "float64", 1e-9),
        ("pcg", 16, "float64", 1e-9),
        ("rmsprop", None, "float64", 1e-9),
        ("cg", None, "float32", 1e-3),
    ],
)
def test_the_blas_path_for_large_stacks_trains_like_the_compiled_one(
    monkeypatch, method, chunk_size, dtype, atol
):
    monkeypatch.setitem(blas.LEAST_FAN_IN, "float32", 0)
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(40, 2, 3)), rng.integers(0, 3, 40)
    results = []
    for least_work in (np.inf, 1):
        monkeypatch.setattr(blas, "LEAST_WORK", least_work)
        keras.utils.set_random_seed(0)
        kind = {"dtype": dtype}
        model = keras.Sequential(
            [
                keras.Input((2, 3)),
                keras.layers.Flatten(**kind),
                keras.layers.Dense(5, "tanh", kernel_regularizer="l2", **kind),
                keras.layers.Dropout(0.5, **kind),
                keras.layers.Dense(4, "relu", use_bias=False, trainable=False, **kind),
                keras.layers.Dense(3, "softmax", **kind),
            ]
        )
        loss = "sparse_categorical_crossentropy"
        options = {"max_iterations": 6, "chunk_size": chunk_size, "jit_compile": least_work > 1}
        results.append(so.fit(model, x, y, loss, method, **options))
    assert [result.compiled for result in results] == [True, False]
    np.testing.assert_allclose(results[1].x, results[0].x, atol=atol)


@pytest.mark.parametrize(
    "width, policy, taken",
    [(600, "float32", True), (60, "float32", False), (600, "mixed_bfloat16", False)],
)
def test_blas_takes_only_wide_float32_stacks_that_compute_in_float32(width, policy, taken):
    layers = [keras.layers.Dense(width, "tanh", dtype=policy) for _ in range(2)]
    model = keras.Sequential([keras.Input((width,)), *layers])
    assert (blas.worthwhile(model, "float32", rows=10**7) is not None) == taken

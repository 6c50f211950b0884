import numpy as np
import pytest
import tensorflow as tf

import secondorder as so
from secondorder.optim.objectives import cache
from secondorder.optim.solver.loop import Loop
from secondorder.studies import published
from secondorder.studies.precision import runs as precision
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
    cache.clear()
    result = so.fit(model, x, y, **spec.training_options() | {"jit_compile": True})
    assert result.loss < result.history["loss"][0]

    (kept,) = cache._graphs.values()
    (loop,) = [item for item in kept.values() if isinstance(item, Loop)]
    traced = [item for item in kept.values() if hasattr(item, "graph")]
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

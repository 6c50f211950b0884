"""Tell whether a loss is flat because some activation no longer lets the gradient through."""

from collections.abc import Callable

import tensorflow as tf

from secondorder.optim.ops import Tensor

# An activation is saturated if it passes on less than this share of the gradient's norm. The
# softmax's share is smaller, because a healthy one over n classes passes on about 1/n.
LEAST_PASSED = {
    **dict.fromkeys(["Tanh", "Relu", "Relu6", "Elu", "Selu", "Softplus", "Softsign"], 1e-2),
    "Sigmoid": 2.5e-3,
    "Softmax": 1e-4,
}
# Below this share of a reference loss the task is solved, and saturated units do no harm.
SOLVED = 1e-2


def is_saturated(loss: Callable[[], Tensor], x: Tensor) -> Tensor:
    """Call this while tracing. It finds the activations in the graph, so any model will do."""
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(x)
        value = loss()
    found = [op for op in value.graph.get_operations() if op.type in LEAST_PASSED]
    gradients = (
        tape.gradient(value, [(op.inputs[0], op.outputs[0]) for op in found]) if found else []
    )
    blocked = [
        tf.norm(tf.convert_to_tensor(before))
        < LEAST_PASSED[op.type] * tf.norm(tf.convert_to_tensor(after))
        for op, (before, after) in zip(found, gradients, strict=True)
        if before is not None and after is not None
    ]
    return tf.reduce_any([False, *blocked])

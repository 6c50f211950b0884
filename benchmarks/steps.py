"""What the compiled loops cost beyond the gradients that they need, on class B."""

from collections.abc import Iterator

import keras
import tensorflow as tf

import secondorder as so
from benchmarks.timing import at_least, at_most, in_turns
from secondorder.studies import teachers

GRADIENTS, STEPS = 500, 2000


def _cg_overhead(name: str, dtype: str) -> float:
    x, y = (tf.constant(a, dtype) for a in teachers.problem(name, 0)[:2])
    model, start = teachers.network(name).build(dtype), teachers.random_start(name, 0)

    @tf.function(jit_compile=True)
    def gradient() -> object:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(model(x) - y))
        return loss, tape.gradient(loss, model.trainable_variables)

    def bare() -> None:
        for _ in range(GRADIENTS):
            gradient()

    def cg() -> None:
        model.set_weights(start)
        result = so.fit(model, x, y, "mse", "cg", max_gradients=GRADIENTS, gtol=0, jit_compile=True)
        assert result.gradients == GRADIENTS

    ours, theirs = in_turns(cg, bare, rounds=3)
    return ours / theirs


def _rmsprop_gain() -> float:
    """Keras at its best: one repeated batch, XLA, and many steps in each call."""
    x, y = (a.astype("float32") for a in teachers.problem("B1", 0)[:2])
    model, start = teachers.network("B1").build("float32"), teachers.random_start("B1", 0)
    model.compile(keras.optimizers.RMSprop(), "mse", jit_compile=True, steps_per_execution=STEPS)
    batches = tf.data.Dataset.from_tensors((x, y)).repeat()

    def ours() -> None:
        model.set_weights(start)
        so.fit(model, x, y, "mse", "rmsprop", max_gradients=STEPS, gtol=0, jit_compile=True)

    def theirs() -> None:
        model.set_weights(start)
        model.fit(batches, steps_per_epoch=STEPS, shuffle=False, verbose=0)

    fast, slow = in_turns(ours, theirs, rounds=1)
    return slow / fast


def _gradients_that_repay_compiling() -> float:
    """On a small network that has to be traced."""
    x, y = (a[:, :10] for a in teachers.problem("B1", 0)[:2])
    stack = keras.layers.Dense(16, "gelu"), keras.layers.Dense(10)
    model = keras.Sequential([keras.Input((10,)), *stack])
    plain, compiled = (
        so.fit(model, x, y, method="lbfgs", max_gradients=GRADIENTS, gtol=0, jit_compile=choice)
        for choice in (False, True)
    )
    saved = plain.seconds / plain.gradients - compiled.seconds / compiled.gradients
    return compiled.compile_seconds / saved


def main() -> Iterator[bool]:
    for name, dtype in (("B1", "float32"), ("B1", "float64"), ("B5", "float64")):
        yield at_most(f"CG step / bare gradient, {name}, {dtype}", _cg_overhead(name, dtype), 1.5)
    yield at_least(f"model.fit / so.fit, {STEPS:,} RMSprop steps on B1", _rmsprop_gain(), 1)
    print(f"      gradients that repay compiling: {_gradients_that_repay_compiling():,.0f}")

"""Many mini-batch steps as one compiled loop, on TensorFlow or on JAX.

The pictures stay on the device. The host sends only the numbers of each batch's rows, and gets
back each step's loss.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import keras
import numpy as np
from keras import ops

from secondorder.models import Tensor


def padded(array: np.ndarray, length: int) -> np.ndarray:
    """``array`` with zeros after its last row: a short batch then needs no second compilation."""
    return np.pad(array, [(0, length - len(array))] + [(0, 0)] * (array.ndim - 1))


class Steps(NamedTuple):
    """The batches to train on. The first axis of every array counts the steps."""

    rows: np.ndarray  # which pictures each batch takes
    shares: np.ndarray  # each picture's weight in its batch's loss; zero for padding
    extras: tuple[np.ndarray, ...]  # the model's inputs after the pixels

    @classmethod
    def of(cls, batches: Sequence[tuple[np.ndarray, ...]]) -> Self:
        """Each batch is its row numbers, followed by any further inputs of the model."""
        size = max(len(rows) for rows, *_ in batches)
        columns = [
            (rows.astype("int32"), np.full(len(rows), 1 / len(rows), "float32"), *extras)
            for rows, *extras in batches
        ]
        rows, shares, *extras = (
            np.stack([padded(array, size) for array in column])
            for column in zip(*columns, strict=True)
        )
        return cls(rows, shares, tuple(extras))


def _inputs(pictures: Tensor, step: Steps) -> Tensor:
    pixels = _rows(pictures, step)
    if keras.backend.standardize_dtype(pixels.dtype) == "uint8":
        pixels = ops.cast(pixels, "float32") / 255
    return (pixels, *step.extras) if step.extras else pixels


def _rows(array: Tensor, step: Steps) -> Tensor:
    return ops.take(array, step.rows, axis=0)


def _loss(logits: Tensor, labels: Tensor, step: Steps) -> Tensor:
    losses = ops.sparse_categorical_crossentropy(_rows(labels, step), logits, from_logits=True)
    return ops.sum(losses * step.shares)


class Trainer:
    """Minimises a classifier's cross-entropy. A call makes the steps and returns their losses."""

    def __init__(self, model: keras.Model, optimizer: keras.Optimizer) -> None:
        self.model, self.optimizer = model, optimizer
        optimizer.build(model.trainable_variables)
        on_jax = keras.backend.backend() == "jax"
        self._loop = self._jax_loop() if on_jax else self._tensorflow_loop()

    def __call__(self, pictures: Tensor, labels: Tensor, steps: Steps) -> np.ndarray:
        """``pictures`` holds bytes, or pixels in [0, 1]. Tensors stay on the device."""
        return np.asarray(self._loop(pictures, labels, steps), "float64")

    def _tensorflow_loop(self) -> Callable[..., Tensor]:
        import tensorflow as tf

        weights = self.model.trainable_variables

        @tf.function(jit_compile=True, autograph=False)
        def loop(pictures: Tensor, labels: Tensor, steps: Steps) -> Tensor:
            def update(step: Steps) -> Tensor:
                with tf.GradientTape() as tape:
                    loss = _loss(self.model(_inputs(pictures, step), training=True), labels, step)
                self.optimizer.apply(tape.gradient(loss, weights), weights)
                return loss

            return tf.map_fn(update, steps, fn_output_signature=tf.float32, parallel_iterations=1)

        return loop

    def _jax_loop(self) -> Callable[..., Tensor]:
        import jax

        model, optimizer = self.model, self.optimizer
        variables = model.trainable_variables, model.non_trainable_variables, optimizer.variables

        @jax.jit
        def scan(state: tuple, pictures: Tensor, labels: Tensor, steps: Steps) -> Tensor:
            def loss(weights: list[Tensor], seeds: list[Tensor], step: Steps) -> Tensor:
                inputs = _inputs(pictures, step)
                logits, seeds = model.stateless_call(weights, seeds, inputs, training=True)
                return _loss(logits, labels, step), seeds

            def update(state: tuple, step: Steps) -> tuple[tuple, Tensor]:
                weights, seeds, memory = state
                (value, seeds), grads = jax.value_and_grad(loss, has_aux=True)(weights, seeds, step)
                weights, memory = optimizer.stateless_apply(memory, grads, weights)
                return (weights, seeds, memory), value

            return jax.lax.scan(update, state, steps)

        def loop(pictures: Tensor, labels: Tensor, steps: Steps) -> Tensor:
            state = tuple([variable.value for variable in group] for group in variables)
            state, losses = scan(state, pictures, labels, steps)
            keras.tree.map_structure(lambda old, new: old.assign(new), variables, state)
            return losses

        return loop

"""The problems of the races: Chapter 1's teachers, and four tasks of our own."""

from __future__ import annotations

import random
from collections.abc import Callable
from enum import StrEnum
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from secondorder.data import bundled
from secondorder.studies import teachers
from secondorder.studies.beyond.problem import Problem

if TYPE_CHECKING:
    import keras


class Task(StrEnum):
    RESIDUAL = "residual"
    CNN = "cnn"
    PINN = "pinn"
    SURFACE = "surface"


def _seeded(seed: int) -> Callable[..., keras.Layer]:
    """Makes layers with the kernels that they would have after ``keras.utils.set_random_seed``.

    That function seeds Python's global generator, from which a worker's other threads draw too.
    """
    import keras

    generator = random.Random(seed)

    def layer(kind: type[keras.Layer], *arguments: Any, **options: Any) -> keras.Layer:
        start = keras.initializers.GlorotUniform(generator.randint(1, 10**9))
        return kind(*arguments, kernel_initializer=start, **options)

    return layer


def _residual_network(seed: int) -> keras.Model:
    import keras

    dense, inputs = partial(_seeded(seed), keras.layers.Dense), keras.Input((8,))
    z = dense(32)(inputs)
    for _ in range(3):
        branch = dense(32, "gelu")(keras.layers.LayerNormalization()(z))
        z = z + dense(32)(branch)
    return keras.Model(inputs, dense(2)(z))


def _convolutional_network(seed: int) -> keras.Model:
    import keras

    layer = _seeded(seed)
    convolutions = [layer(keras.layers.Conv2D, n, 3, 2, activation="tanh") for n in (8, 16)]
    head = keras.layers.Flatten(), layer(keras.layers.Dense, 10)
    return keras.Sequential([keras.Input((14, 14, 1)), *convolutions, *head])


def tanh_network(seed: int, inputs: int, *widths: int) -> keras.Model:
    """A network with one output, in float64."""
    import keras

    dense = partial(_seeded(seed), keras.layers.Dense, dtype="float64")
    stack = *(dense(width, "tanh") for width in widths), dense(1)
    return keras.Sequential([keras.Input((inputs,), dtype="float64"), *stack])


def _student(name: str, seed: int) -> keras.Model:
    model = teachers.network(name).build("float64")
    model.set_weights(teachers.random_start(name, seed))
    return model


def _sines(points: np.ndarray) -> np.ndarray:
    return np.sin(np.pi * points).prod(1)


def problem(name: str, seed: int) -> Problem:
    """A ``Task``, or a teacher of Chapter 1 such as ``B3``."""
    rng = np.random.default_rng(seed)
    if name == Task.RESIDUAL:
        x = rng.uniform(-1, 1, (1000, 8))
        y = np.column_stack(
            [np.sin(np.pi * x[:, 0] * x[:, 1]) + x[:, 2] ** 2, np.exp(-(x[:, 3:] ** 2).sum(1))]
        )
        return Problem(partial(_residual_network, seed), x, y)
    if name == Task.CNN:
        images = rng.permutation(bundled.digits()[0])[:400] / 255
        x = images.reshape(-1, 14, 2, 14, 2).mean((2, 4))[..., None]
        y = _convolutional_network(seed + 1000)(x).numpy()  # a teacher of the same shape
        return Problem(partial(_convolutional_network, seed), x, y)
    if name == Task.SURFACE:
        x = rng.uniform(-1, 1, (500, 2))
        y = np.sin(3 * x[:, :1]) * np.cos(2 * x[:, 1:])
        return Problem(partial(tanh_network, seed, 2, 20, 20), x, y)
    if name == Task.PINN:
        x = rng.uniform(0, 1, (400, 2))
        sources = -2 * np.pi**2 * _sines(x)[:, None]
        along = np.linspace(0, 1, 20)
        side = np.array([(a, b) for a in (0.0, 1.0) for b in along])
        build, edge = partial(tanh_network, seed, 2, 20, 20), np.vstack([side, side[:, ::-1]])
        return Problem(build, x, sources, lambda u, d: d(0, 0) + d(1, 1), edge, _sines)
    return Problem(partial(_student, name, seed), *teachers.problem(name, seed)[:2])

"""Learned positions, and an augmentation that XLA can compile, which Keras' own layers are not."""

import keras
import numpy as np
from keras import ops

from secondorder.models import Tensor

CROP, SHIFT, TURN = 0.8, 0.1, 0.2  # of the side, of the side, and of a full turn


class Positions(keras.layers.Layer):
    def build(self, shape: tuple) -> None:
        self.embedding = self.add_weight(shape[1:], "uniform", name="positions")

    def call(self, tokens: Tensor) -> Tensor:
        return tokens + self.embedding


def random_views(count: int, rng: np.random.Generator) -> np.ndarray:
    """An angle and an offset for each image: a translation, then a rotation, then a crop."""
    angle = 2 * np.pi * rng.uniform(-TURN, TURN, count)
    crop = rng.uniform(-(1 - CROP) / 2, (1 - CROP) / 2, (count, 2)) @ [1, 1j]
    offset = crop * np.exp(1j * angle) + rng.uniform(-SHIFT, SHIFT, (count, 2)) @ [1, 1j]
    return np.stack([angle, offset.real, offset.imag], 1).astype("float32")


class View(keras.layers.Layer):
    """Resample each image's crop to full size, mirroring at the edges. Zeros mean the centre."""

    def compute_output_shape(self, images_shape: tuple, views_shape: tuple) -> tuple:
        return images_shape

    def call(self, images: Tensor, views: Tensor) -> Tensor:
        side, channels = images.shape[2:]
        steps = CROP * (np.arange(side, dtype="float32") - (side - 1) / 2)
        across, down = (grid.reshape(1, -1) for grid in np.meshgrid(steps, steps))
        cos, sin = ops.cos(views[:, :1]), ops.sin(views[:, :1])

        def locate(offset: Tensor) -> tuple[Tensor, Tensor]:
            """The first of the two nearest pixels along one axis, and the weight of the second."""
            at = side - ops.abs(side - ops.abs(offset + side / 2)) - 0.5
            at = ops.clip(at, 0, side - 1)
            low = ops.minimum(ops.floor(at), side - 2)
            return ops.cast(low, "int32"), (at - low)[..., None]

        column, right = locate(cos * across - sin * down + side * views[:, 1:2])
        row, below = locate(sin * across + cos * down + side * views[:, 2:])
        first = side * side * ops.arange(ops.shape(images)[0], dtype="int32")[:, None]
        corner, pixels = first + side * row + column, ops.reshape(images, (-1, channels))

        def blend() -> Tensor:
            a, b, c, d = (ops.take(pixels, corner + i, axis=0) for i in (0, 1, side, side + 1))
            top, bottom = a + (b - a) * right, c + (d - c) * right
            return ops.reshape(top + (bottom - top) * below, (-1, side, side, channels))

        # XLA fuses nothing into a branch. Otherwise it would locate and convert each pixel anew for
        # every channel and neighbour, which takes three times as long.
        return ops.cond(ops.any(views != 0), blend, blend)

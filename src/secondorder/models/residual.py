"""Chapter 5's residual convolutions, one after another or side by side."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import keras

SIDE, CLASSES = 32, 10


class Layout(StrEnum):
    SEQUENTIAL = "sequential"
    PARALLEL = "parallel"


class ResidualActivation(StrEnum):
    RELU = "relu"
    SIGMOID = "sigmoid"


LAYOUTS = tuple(layout.value for layout in Layout)


@dataclass(frozen=True)
class Residual:
    """A 1 × 1 map to ``filters`` channels, ``depth`` residual convolutions, and a dense head."""

    layout: str
    depth: int
    filters: int
    kernel: int
    activation: str = "relu"
    channels: int = 1
    side: int = SIDE
    # In the sequential layout, a layer sees the mapped image plus this share of the earlier layers'
    # outputs. Towards 0 it becomes the parallel layout.
    coupling: float = 1.0

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """The kernels' shapes. Each kernel is followed by a bias."""
        middle = [(self.kernel, self.kernel, self.filters, self.filters)] * self.depth
        return [(self.channels, self.filters), *middle, (self.side**2 * self.filters, CLASSES)]

    @property
    def parameters(self) -> int:
        return sum(math.prod(shape) + shape[-1] for shape in self.shapes)

    def start(self, seed: int) -> list[np.ndarray]:
        """Glorot weights. A layer's depend on its position, not on the layout or total depth."""
        weights = []
        for position, shape in zip([0, *range(2, self.depth + 2), 1], self.shapes, strict=True):
            limit = math.sqrt(6 / (math.prod(shape[:-2]) * sum(shape[-2:])))
            rng = np.random.default_rng([seed, position])
            weights += [rng.uniform(-limit, limit, shape), np.zeros(shape[-1])]
        return weights

    def build(self, spectral: bool = False) -> keras.Model:
        """The model, on pixels in [0, 1]. ``spectral`` convolves in the frequency domain."""
        import keras
        from keras import layers

        from secondorder.models.spectral import SpectralConv2D

        images = keras.Input((self.side, self.side, self.channels), name="image")
        z = seen = layers.Dense(self.filters, name="map")(images)
        convolutions = [
            (SpectralConv2D if spectral else layers.Conv2D)(
                self.filters,
                self.kernel,
                padding="same",
                activation=self.activation,
                name=f"conv_{i + 1}",
            )
            for i in range(self.depth)
        ]
        if self.layout == Layout.PARALLEL:
            z = layers.Add(name="add")([z, *(convolve(z) for convolve in convolutions)])
        else:
            for i, convolve in enumerate(convolutions):
                output = convolve(seen)
                z = layers.Add(name=f"skip_{i + 1}")([z, output])
                seen = z if self.coupling == 1 else seen + self.coupling * output
        logits = layers.Dense(CLASSES, name="classes")(layers.Flatten(name="flatten")(z))
        return keras.Model(images, logits)

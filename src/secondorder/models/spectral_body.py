"""All of a network's residual convolutions as one layer, which keeps the batch axis last."""

from typing import Any

import keras

from secondorder.models.spectral import Spectrum, Tensor, batch_first, batch_last


class SpectralBody(keras.layers.Layer):
    def __init__(self, depth: int, kernel: int, activation: str, parallel: bool) -> None:
        super().__init__()
        self.depth, self.size, self.parallel = depth, kernel, parallel
        self.activation = keras.activations.get(activation)

    def build(self, shape: Any) -> None:
        _, height, width, filters = shape
        self.spectrum = Spectrum((height, width), (self.size, self.size), self.compute_dtype)
        self.kernels, self.biases = [], []
        for _ in range(self.depth):
            self.kernels.append(self.add_weight((self.size, self.size, filters, filters), "zeros"))
            self.biases.append(self.add_weight((filters,), "zeros"))

    def compute_output_shape(self, shape: Any) -> Any:
        return shape

    def call(self, images: Tensor) -> Tensor:
        z, seen = batch_last(images), None
        for kernel, bias in zip(self.kernels, self.biases, strict=True):
            if seen is None or not self.parallel:  # parallel branches share one transform
                seen = self.spectrum.forward(z)
            z = z + self.activation(self.spectrum.convolve(seen, kernel) + bias[:, None])
        return batch_first(z)

"""A whole residual network as one layer, which keeps the batch axis last from end to end.

XLA's own convolution is slow on a CPU. Both layers here use matrix products instead.
"""

from typing import Any

import keras
from keras import ops

from secondorder.models.spectral import RowSpectrum, Spectrum, Tensor, batch_last


class _WholeNetwork(keras.layers.Layer):
    def __init__(self, shapes: list[tuple[int, ...]], parallel: bool, activation: str) -> None:
        super().__init__()
        self.shapes, self.parallel = shapes, parallel
        self.activation = keras.activations.get(activation)

    def build(self, shape: Any) -> None:
        self.pairs = [
            (self.add_weight(kernel, "zeros"), self.add_weight(kernel[-1:], "zeros"))
            for kernel in self.shapes
        ]

    def compute_output_shape(self, shape: Any) -> Any:
        return shape[0], self.shapes[-1][-1]

    def source(self, x: Tensor, mapped: Tensor, axis: int) -> Tensor:
        """What a layer that sees the mapped image convolves. ``axis`` holds the channels.

        Such a layer can take the map into its kernel. It then needs only the image's channels and
        a constant, which carries the map's bias up to the border.
        """
        constant = ops.ones_like(ops.sum(x, axis, keepdims=True))
        return ops.concatenate([x, constant], axis) if self._folds else mapped

    def folded(self, kernel: Tensor) -> Tensor:
        """The kernel to apply to the ``source``."""
        spread, offset = self.pairs[0]
        fold = ops.concatenate([spread[:], offset[None]])
        return ops.einsum("cf,ijfg->ijcg", fold, kernel) if self._folds else kernel

    @property
    def _folds(self) -> bool:
        channels, filters = self.shapes[0]
        return channels + 1 < filters

    def logits(self, z: Tensor) -> Tensor:
        """From (height, width, filters, batch)."""
        head, bias = self.pairs[-1]
        logits = ops.matmul(ops.transpose(head), ops.reshape(z, (head.shape[0], -1)))
        return ops.transpose(logits) + bias


class SpectralNetwork(_WholeNetwork):
    """For large kernels. Images are laid out as (height, width, channels, batch)."""

    def build(self, shape: Any) -> None:
        super().build(shape)
        transform = RowSpectrum if self.shapes[0][-1] == 1 else Spectrum
        size = self.shapes[1][0]
        self.spectrum = transform(shape[1:3], (size, size), self.compute_dtype)

    def call(self, images: Tensor) -> Tensor:
        (spread, offset), *convolutions, _ = self.pairs
        x = batch_last(images)
        each_pixel = ops.broadcast_to(ops.transpose(spread), (*x.shape[:2], *spread.shape[::-1]))
        z = ops.matmul(each_pixel, x) + offset[:, None]
        seen = self.spectrum.forward(self.source(x, z, axis=2))
        for position, (kernel, bias) in enumerate(convolutions):
            if self.parallel or position == 0:
                kernel = self.folded(kernel)
            else:
                seen = self.spectrum.forward(z)
            z = z + self.activation(self.spectrum.convolve(seen, kernel) + bias[:, None])
        return self.logits(z)[: images.shape[0]]


def _convolve(x: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
    """Keras' same-padded convolution, as one product with shifted copies of the images."""
    size, _, channels, filters = kernel.shape
    _, height, width, _ = x.shape
    margins = (size - 1) // 2, size // 2
    x = ops.pad(x, [(0, 0), margins, margins, (0, 0)])
    x = ops.concatenate([x[:, :, shift : shift + width] for shift in range(size)])
    x = ops.concatenate([x[:, shift : shift + height] for shift in range(size)])
    taps = ops.transpose(ops.reshape(kernel, (-1, filters)))
    y = ops.matmul(taps, ops.reshape(x, (size * size * channels, -1)))
    return ops.reshape(y + bias[:, None], (filters, height, width, -1))


class PatchNetwork(_WholeNetwork):
    """For small kernels. Images are laid out as (channels, height, width, batch).

    All the layers that see the mapped image run as one wide convolution.
    """

    def call(self, images: Tensor) -> Tensor:
        (spread, offset), *convolutions, _ = self.pairs
        x = ops.transpose(images, (3, 1, 2, 0))
        z = _convolve(x, spread[None, None], offset)
        count = len(convolutions) if self.parallel else 1
        kernels, biases = zip(*convolutions[:count], strict=True)
        wide = self.folded(ops.concatenate(kernels, 3)), ops.concatenate(biases)
        branches = self.activation(_convolve(self.source(x, z, axis=0), *wide))
        z = z + ops.sum(ops.reshape(branches, (count, *z.shape[:3], -1)), 0)
        for kernel, bias in convolutions[count:]:
            z = z + self.activation(_convolve(z, kernel, bias))
        return self.logits(ops.transpose(z, (1, 2, 0, 3)))

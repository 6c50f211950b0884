"""Same-padded convolution in the frequency domain, with the transforms as real matrix products.

A direct convolution costs k² operations a pixel, and this one the same for every kernel size. The
images are laid out as (height, width, channels, batch), so that no product needs a transpose.
"""

from typing import Any

import keras
import numpy as np
from keras import ops

from secondorder.models import Tensor


def _waves(frequencies: int, positions: np.ndarray, period: int) -> np.ndarray:
    return np.exp(-2j * np.pi * np.outer(np.arange(frequencies), positions) / period)


def _real(matrix: np.ndarray) -> np.ndarray:
    """A complex (m, n) matrix as a real (m, 2, 2, n) one that acts on real and imaginary parts."""
    rows = [matrix.real, -matrix.imag], [matrix.imag, matrix.real]
    return np.array(rows).transpose(2, 0, 1, 3)


def _times(matrices: Tensor, x: Tensor) -> Tensor:
    """Complex products: (count, 2, m, n) matrices on (count, 2 n, batch) columns."""
    real, imaginary = matrices[:, 0], matrices[:, 1]
    rows = [ops.concatenate([real, -imaginary], 2), ops.concatenate([imaginary, real], 2)]
    return ops.matmul(ops.concatenate(rows, 1), x)


class Spectrum:
    """The transforms for one image size and kernel size."""

    def __init__(self, image: tuple[int, int], kernel: tuple[int, int], dtype: str) -> None:
        self.height, self.width = image
        # A circle this long keeps what wraps around inside the zero padding.
        tall, wide = (size + k // 2 for size, k in zip(image, kernel, strict=True))
        self.rows, self.columns = tall // 2 + 1, wide  # real input needs half the frequencies
        down = _waves(self.rows, np.arange(self.height), tall)
        across = _waves(wide, np.arange(self.width), wide)
        mirrored = np.where(2 * np.arange(self.rows) % tall, 2.0, 1.0)[:, None, None]
        # Keras correlates, and puts the larger half of an even kernel's padding at the end.
        taps = [(k - 1) // 2 - np.arange(k) for k in kernel]
        tap_rows = _waves(self.rows, taps[0], tall)
        tap_columns = _waves(wide, taps[1], wide)
        stacked = np.stack([down.real, down.imag], 1)
        matrices = {
            "down": stacked.reshape(-1, self.height),
            "across": _real(across).reshape(2 * wide, 2 * self.width),
            "back": _real(across).reshape(2 * wide, 2 * self.width).T / wide,
            "up": (stacked * mirrored).reshape(-1, self.height).T / tall,
            "tap rows": np.stack([tap_rows.real, tap_rows.imag], 1).reshape(-1, kernel[0]),
            "tap columns": _real(tap_columns).reshape(2 * wide, 2 * kernel[1]),
        }
        self._matrices = {name: matrix.astype(dtype) for name, matrix in matrices.items()}

    def _apply(self, first: str, second: str, x: Tensor) -> Tensor:
        length, breadth, *_ = x.shape
        x = ops.matmul(self._matrices[first], ops.reshape(x, (length, -1)))
        return self._each_row(second, ops.reshape(x, (self.rows, 2 * breadth, -1)))

    def _each_row(self, name: str, x: Tensor) -> Tensor:
        matrix = self._matrices[name]
        return ops.matmul(ops.broadcast_to(matrix, (self.rows, *matrix.shape)), x)

    def forward(self, x: Tensor) -> Tensor:
        """(height, width, channels, batch) to (frequencies, 2 × channels, batch)."""
        shape = self.rows * self.columns, 2 * x.shape[2], -1
        return ops.reshape(self._apply("down", "across", x), shape)

    def convolve(self, spectrum: Tensor, kernel: Tensor) -> Tensor:
        """Apply the kernel at each frequency, and return to (height, width, filters, batch)."""
        channels, filters = kernel.shape[2:]
        response = self._apply("tap rows", "tap columns", ops.transpose(kernel, (0, 1, 3, 2)))
        response = ops.reshape(response, (-1, 2, filters, channels))
        y = ops.reshape(_times(response, spectrum), (self.rows, 2 * self.columns, -1))
        y = ops.reshape(self._each_row("back", y), (2 * self.rows, -1))
        y = ops.matmul(self._matrices["up"], y)
        return ops.reshape(y, (self.height, self.width, filters, -1))


def batch_last(x: Tensor) -> Tensor:
    """This may append a blank image, which the caller drops from its result.

    With a batch such as 128, the rows of every product start in the same cache sets and evict each
    other. One more image makes the step a fifth faster. A batch of 32 is faster as it is.
    """
    if isinstance(x.shape[0], int) and x.shape[0] % 64 == 0:
        x = ops.pad(x, [(0, 1), (0, 0), (0, 0), (0, 0)])
    return ops.transpose(x, (1, 2, 3, 0))


def batch_first(x: Tensor) -> Tensor:
    return ops.transpose(x, (3, 0, 1, 2))


@keras.saving.register_keras_serializable("secondorder")
class SpectralConv2D(keras.layers.Conv2D):
    """``Conv2D(padding="same")`` with the same weights and results, fast for large kernels.

    It takes Conv2D's keyword arguments, such as ``activation`` and ``use_bias``. Strides,
    dilation, groups and other paddings are refused, and the image size must be known when the
    layer is called. Compile the model with ``jit_compile=True`` to get the speed.
    """

    def __init__(self, filters: int, kernel_size: int | tuple[int, int], **kwargs: Any) -> None:
        super().__init__(filters, kernel_size, **{"padding": "same"} | kwargs)
        fixed = {
            "padding": "same",
            "strides": (1, 1),
            "dilation_rate": (1, 1),
            "groups": 1,
            "data_format": "channels_last",
        }
        for name, value in fixed.items():
            if getattr(self, name) != value:
                raise ValueError(f"SpectralConv2D needs {name}={value!r}; use Conv2D for others.")

    def convolution_op(self, inputs: Tensor, kernel: Tensor) -> Tensor:
        height, width = inputs.shape[1:3]
        if height is None or width is None:
            raise ValueError("SpectralConv2D needs images of a fixed height and width.")
        dtype = "float64" if self.compute_dtype == "float64" else "float32"
        spectrum = Spectrum((height, width), self.kernel_size, dtype)
        x = spectrum.forward(batch_last(ops.cast(inputs, dtype)))
        y = batch_first(spectrum.convolve(x, ops.cast(kernel, dtype)))
        return ops.cast(y[: inputs.shape[0]], self.compute_dtype)

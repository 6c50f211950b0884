"""Convolution in the frequency domain, for images of side 32 and kernels of up to 17.

The vector lanes hold images, so no transform shuffles lanes. The kernels are real, so one image
travels as the real part of a signal and another as its imaginary part. A channel has three forms:

plane     32 rows of 32 complex vectors.
rows      Each row transformed, and stored by frequency. Frequency -k is stored beside k, with its
          real and imaginary parts swapped. A kernel then acts on both alike, so it needs only half
          its spectrum.
column    One such frequency, transformed across the rows too. It is small enough to stay in the
          cache while the kernels are applied.
"""

import cmath
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from secondorder.models.engine.vectors import LANES, LINE, Array, Operand, Value, constant, loop
from secondorder.models.residual import SIDE

PERIOD = 40  # what wraps around a circle this long stays inside the zero padding
HALF = PERIOD // 2 + 1
LARGEST_KERNEL = 2 * (PERIOD - SIDE) + 1
ROW, PLANE = 2 * SIDE, 2 * SIDE * SIDE  # in vectors
PAIR = 4  # the vectors of the frequencies k and -k
_BY_BUTTERFLY = sorted(range(PERIOD), key=lambda k: k % 5)  # frees registers as early as possible


@dataclass(frozen=True)
class Complex:
    real: Value
    imag: Value

    def __add__(self, other: "Complex") -> "Complex":
        return Complex(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: "Complex") -> "Complex":
        return Complex(self.real - other.real, self.imag - other.imag)

    def __mul__(self, factor: Operand) -> "Complex":
        return Complex(self.real * factor, self.imag * factor)

    def turned(self) -> "Complex":
        """This number times -i."""
        return Complex(self.imag, constant(0) - self.real)

    def swapped(self) -> "Complex":
        return Complex(self.imag, self.real)


Signal = Callable[[int], Complex]


def read(array: Array, index: Operand, ahead: int = 0) -> Complex:
    """``ahead`` is the distance to a number that will be read soon."""
    if ahead:
        for part in range(0, 2, LINE // LANES):
            array.prefetch(index + ahead + part)
    return Complex(array[index], array[index + 1])


def write(array: Array, index: Operand, value: Complex) -> None:
    array[index], array[index + 1] = value.real, value.imag


def _butterfly(x: list[Complex]) -> list[Complex]:
    """The discrete Fourier transform of 1, 2, 4, 5 or 8 numbers."""
    if len(x) == 1:
        return x
    if len(x) == 5:
        sums, differences = (x[1] + x[4], x[2] + x[3]), (x[1] - x[4], x[2] - x[3])
        y = [x[0] + sums[0] + sums[1]] * 5
        for k in (1, 2):
            near, far = (cmath.exp(2j * math.pi * k * n / 5) for n in (1, 2))
            even = x[0] + sums[0] * near.real + sums[1] * far.real
            odd = (differences[0] + differences[1] * (far.imag / near.imag)).turned() * near.imag
            y[k], y[-k] = even + odd, even - odd
        return y
    evens, odds = _butterfly(x[::2]), _butterfly(x[1::2])
    for k, value in enumerate(odds):
        eighths = 8 * k // len(x)  # of a turn
        value = value.turned() if eighths >= 2 else value
        odds[k] = (value + value.turned()) * math.sqrt(0.5) if eighths % 2 else value
    pairs = list(zip(evens, odds, strict=True))
    return [a + b for a, b in pairs] + [a - b for a, b in pairs]


def _transform(signal: Signal, length: int = PERIOD) -> Signal:
    """The transform of a zero-padded signal. 5 and 8 are coprime, so it needs no twiddle factors.

    This is the prime-factor algorithm. Its second stage is traced as its results are asked for.
    """

    def padded(n: int) -> Complex:
        return signal(n) if n < length else Complex(constant(0), constant(0))

    fives = [_butterfly([padded((8 * a + 5 * b) % PERIOD) for a in range(5)]) for b in range(8)]
    eights = functools.cache(lambda a: _butterfly([five[a] for five in fives]))
    return lambda k: eights(k % 5)[k % 8]


def _inverse(spectrum: Signal, use: Callable[[int, Complex], None]) -> None:
    """Hand each of the first 32 results to ``use``. The factor 1/40 is left to the kernels."""
    result = _transform(spectrum)
    for k in _BY_BUTTERFLY:
        if -k % PERIOD < SIDE:
            use(-k % PERIOD, result(k))


@dataclass(frozen=True)
class Rows:
    """The row spectra of some channels. A channel's row y has the number 32 × channel + y."""

    array: Array
    channels: int

    @staticmethod
    def size(channels: int) -> int:
        # Without the extra pair, all the frequencies of a row would compete for one cache set.
        return HALF * PAIR * (channels * SIDE + 1)

    def at(self, frequency: Operand, row: Operand) -> Array:
        return self.array + row * PAIR + frequency * (self.size(self.channels) // HALF)

    def put(self, row: Value, signal: Signal) -> Complex:
        """Transform a row and store it. The result is the row's sum."""
        spectrum = _transform(signal, SIDE)
        for k in _BY_BUTTERFLY:
            if k < HALF:
                write(self.at(k, row), 0, spectrum(k))
            if -k % PERIOD < HALF:
                write(self.at(-k % PERIOD, row), 2, spectrum(k).swapped())
        return spectrum(0)

    def get(self, row: Value, use: Callable[[int, Complex], None]) -> None:
        def spectrum(k: int) -> Complex:
            if k < HALF:
                return read(self.at(k, row), 0, 2 * PAIR)
            return read(self.at(PERIOD - k, row), 2, 2 * PAIR).swapped()

        _inverse(spectrum, use)


@dataclass(frozen=True)
class Column:
    """The 40 frequencies across the rows, for one frequency along them."""

    array: Array
    channels: int

    @staticmethod
    def size(channels: int) -> int:
        return PERIOD * (PAIR * channels + 1)  # padded against cache conflicts, as in Rows

    def at(self, frequency: Operand, channel: Operand) -> Array:
        return self.array + channel * PAIR + frequency * (self.size(self.channels) // PERIOD)

    def gather(self, rows: Rows, frequency: Value) -> None:
        def one(source: Array, target: Array) -> None:
            spectrum = _transform(lambda y: read(source, y * PAIR, SIDE * PAIR), SIDE)
            for k in _BY_BUTTERFLY:
                write(Column(target, self.channels).at(k, 0), 0, spectrum(k))

        for channel in loop(self.channels):
            for sign in loop(PAIR, 2):
                one(rows.at(frequency, channel * SIDE) + sign, self.at(0, channel) + sign)

    def scatter(self, rows: Rows, frequency: Value) -> None:
        def one(source: Column, target: Array) -> None:
            _inverse(lambda k: read(source.at(k, 0), 0), lambda y, v: write(target, y * PAIR, v))

        for channel in loop(self.channels):
            for sign in loop(PAIR, 2):
                source = Column(self.at(0, channel) + sign, self.channels)
                one(source, rows.at(frequency, channel * SIDE) + sign)


class KernelTransform:
    """Between kernels, as (layers, side, side, ...), and the spectra that ``multiply`` takes."""

    def __init__(self, side: int) -> None:
        # Keras correlates, and puts the larger half of an even kernel's padding at the end.
        taps = np.arange(side) - (side - 1) // 2
        waves = np.exp(2j * np.pi * np.outer(np.arange(PERIOD), taps) / PERIOD) / PERIOD
        self.side, self.waves = side, waves.astype("complex64")
        self.back = self.waves.conj().T.copy()
        # The first and the last frequency of a row are their own negatives, and are stored twice.
        self.back_half = self.back[:, :HALF] * np.array([0.5, *[1] * (HALF - 2), 0.5], "float32")

    def forward(self, kernels: np.ndarray, spectra: np.ndarray) -> None:
        for kernel, spectrum in zip(kernels, spectra, strict=True):
            rows = self.waves[:HALF] @ kernel.reshape(self.side, -1)
            np.matmul(self.waves, rows.reshape(HALF, self.side, -1), out=spectrum)

    def backward(self, spectra: np.ndarray, kernels: np.ndarray) -> None:
        for kernel, spectrum in zip(kernels, spectra, strict=True):
            rows = (self.back @ spectrum).reshape(HALF, -1)
            kernel[...] = (self.back_half @ rows).real.reshape(kernel.shape)

"""The products of spectra: at each frequency, a layer is a complex (inputs, outputs) matrix.

Memory is idle during these products, so they also fetch the ``upcoming`` column's rows.
"""

import functools
import math
from itertools import product

from secondorder.models.engine.fourier import PAIR, PERIOD, Column, Complex, read, write
from secondorder.models.engine.vectors import (
    FLOAT,
    LANES,
    LINE,
    VECTOR,
    Array,
    Value,
    constant,
    lane_sums,
    loop,
    registers,
    swap_pairs,
    transposed,
)
from secondorder.models.residual import SIDE

_SIGNS = 0, 2  # where the frequencies k and -k start in their pair


def tile(channels: int) -> int:
    """How many channels have their sums in registers at once."""
    return math.gcd(channels, 4 if LANES == 16 else 2)


def _fetch_share(upcoming: Array, channels: int, turn: Value, turns: int) -> None:
    """Prefetch one of ``turns`` equal parts of a column's rows."""
    lines = channels * SIDE * PAIR * LANES // LINE
    for i in range(math.ceil(lines / turns)):
        upcoming.view(FLOAT).prefetch((turn * lines // turns + i) * LINE)


def multiply(
    source: Column, kernels: Array, target: Column, upcoming: Array, adjoint: bool = False
) -> None:
    """Apply each frequency's matrix, or its conjugate transpose."""
    width, size = tile(target.channels), 2 * source.channels * target.channels
    tiles = target.channels // width
    to_input, to_output = (2, 2 * source.channels) if adjoint else (2 * target.channels, 2)
    for k in loop(PERIOD):
        for first in loop(target.channels, width):
            sums = registers(width * PAIR)
            for channel in loop(source.channels):
                turn = (k * tiles + first // width) * source.channels + channel
                kernels.prefetch(turn * (2 * width) + 2 * size)
                _fetch_share(upcoming, source.channels, turn, PERIOD * tiles * source.channels)
                weights = kernels + k * size + channel * to_input + first * to_output
                signals = {sign: read(source.at(k, channel), sign) for sign in _SIGNS}
                for i in range(width):
                    w = read(weights, i * to_output)
                    for sign, x in signals.items():
                        total, cross = read(sums, i * PAIR + sign) + x * w.real, x.turned() * w.imag
                        write(sums, i * PAIR + sign, total + cross if adjoint else total - cross)
            for i in range(width * PAIR):
                target.at(k, first)[i] = sums[i]


def correlate(source: Column, errors: Column, gradient: Array, upcoming: Array) -> None:
    """Add conj(source) × errors, summed over the images, to the gradient of the matrices."""
    if 2 * errors.channels % LANES:
        _correlate_narrow(source, errors, gradient)
    else:
        _correlate_wide(source, errors, gradient.view(VECTOR), upcoming)


def _correlate_wide(source: Column, errors: Column, gradient: Array, upcoming: Array) -> None:
    """Transpose the errors, so that the lanes hold channels and no sum runs across them."""
    length = 2 * errors.channels // LANES  # the vectors in one row of a matrix
    down, across = tile(source.channels), math.gcd(length, 2)
    places = list(product(range(down), range(across)))
    tiles = PERIOD * source.channels * length // len(places)
    by_image = registers(2 * LANES * length)

    def add_tile(k: Value, first: Value, block: Value) -> None:
        start = (k * source.channels + first) * length
        sums, number = registers(2 * len(places)), (start + block * down) // len(places)
        for f, j in places:
            gradient.prefetch(start + block + (f + source.channels) * length + j)
        for pair in loop(LANES):
            _fetch_share(upcoming, source.channels, number * LANES + pair, tiles * LANES)
            for sign in range(2):
                numbers = (source.at(k, first) + 2 * sign).view(FLOAT) + pair
                row = by_image + (pair + sign * LANES) * length + block
                for i, (f, j) in enumerate(places):
                    for part in range(2):
                        sums[2 * i + part] += numbers[(f * PAIR + part) * LANES] * row[j]
        for i, (f, j) in enumerate(places):
            total = sums[2 * i] + swap_pairs(sums[2 * i + 1]) * constant(1, -1)
            gradient[start + block + f * length + j] += total

    for k in loop(PERIOD):
        for block in loop(length):
            for sign in loop(2):
                channels = errors.at(k, block * (LANES // 2)) + sign * 2
                rows = [channels[i // 2 * PAIR + i % 2] for i in range(LANES)]
                for lane, column in enumerate(transposed(rows)):
                    by_image[(sign * LANES + lane) * length + block] = column
        for first in loop(source.channels, down):
            for block in loop(length, across):
                add_tile(k, first, block)


def _correlate_narrow(source: Column, errors: Column, gradient: Array) -> None:
    """Sum across the lanes, for channels that are too few to fill them."""
    length = 2 * errors.channels  # the numbers in one row of a matrix
    together = LANES // math.gcd(LANES, length)  # so many rows fill whole vectors

    @functools.cache
    def entry(first: Value, row: int, output: int) -> Complex:
        k, channel = (first + row) // source.channels, (first + row) % source.channels
        total = Complex(constant(0), constant(0))
        for sign in _SIGNS:
            x, error = read(source.at(k, channel), sign), read(errors.at(k, output), sign)
            total = total + error * x.real + error.turned() * x.imag
        return total

    def term(first: Value, i: int) -> Value:
        value = entry(first, i // length, i % length // 2)
        return value.imag if i % 2 else value.real

    for first in loop(PERIOD * source.channels, together):
        sums = (gradient + first * length).view(VECTOR)
        for i in range(together * length // LANES):
            sums.prefetch(i + 32)
            sums[i] += lane_sums(functools.partial(term, first), i * LANES)

"""The forward and the backward pass of a residual network, on a group of images at a time.

A layer that sees the mapped image takes the map into its kernel, and then needs only the image's
channels and a constant. Those layers are the *branches*: all of the parallel layout, and the first
of the sequential one. The others form the *chain*.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, fields

from secondorder.models.engine import products, vectors
from secondorder.models.engine.fourier import (
    HALF,
    PERIOD,
    PLANE,
    ROW,
    Column,
    Complex,
    Rows,
    read,
    write,
)
from secondorder.models.engine.vectors import (
    LANES,
    Array,
    Operand,
    Value,
    constant,
    exp,
    lane_sums,
    loop,
    registers,
    when,
    where,
)
from secondorder.models.residual import CLASSES, SIDE, Residual

GROUP = 2 * LANES  # the images that pass through the network together


@dataclass(frozen=True)
class Shape:
    """All that the compiled code depends on. The numbers of layers are its arguments."""

    inputs: int  # the image's channels, and a constant
    filters: int
    relu: bool
    coupling: float

    @classmethod
    def of(cls, network: Residual) -> "Shape":
        relu = network.activation == "relu"
        return cls(network.channels + 1, network.filters, relu, network.coupling)

    @property
    def tile(self) -> int:
        """The branches are computed for so many filters at a time, which stay in the cache."""
        return products.tile(self.filters)


@dataclass(frozen=True)
class Passes:
    """The arguments of the compiled function. ``training`` gives the arrays' shapes."""

    shape: Shape
    groups: Value
    branches: Value
    links: Value  # the layers of the chain
    learn: Value  # 1 to run the backward pass too
    # For each group: what it is given, and what it returns.
    pixels: Array
    targets: Array
    logits: Array
    # The weights, and the sums of their gradients.
    map: Array
    branch_kernels: Array
    chain_kernels: Array
    biases: Array
    head: Array
    head_bias: Array
    d_map: Array
    d_branch_kernels: Array
    d_chain_kernels: Array
    d_biases: Array
    d_head: Array
    d_head_bias: Array
    # Working memory.
    state: Array  # the mapped image plus the layers' outputs; later its gradient
    mapped: Array  # the mapped image, if the coupling needs it; later its gradient
    gates: Array  # the slope of each unit's activation
    image_columns: Array
    seen: Array  # the row spectra of each link's input
    rows: Array
    first_column: Array
    second_column: Array

    def run(self) -> None:
        for group in loop(self.groups):
            pixels = self.pixels + group * (self.shape.inputs * PLANE)
            logits = self.logits + group * (2 * CLASSES)
            self.apply_map(pixels)
            self.apply_branches(pixels)
            self.apply_chain()
            self.apply_head(logits)
            for _ in loop(self.learn):
                self.reverse_head(logits, self.targets + group * (2 * CLASSES))
                self.reverse_chain()
                self.reverse_branches()
                self.reverse_map(pixels)

    @property
    def coupled(self) -> bool:
        """Whether the network lies between the two layouts."""
        return self.shape.coupling != 1

    def image_column(self, frequency: Value) -> Column:
        inputs = self.shape.inputs
        return Column(self.image_columns + frequency * Column.size(inputs), inputs)

    def seen_by(self, link: Value) -> Rows:
        return Rows(self.seen + link * Rows.size(self.shape.filters), self.shape.filters)

    def branch_offset(self, first: Value, branch: Value, frequency: Value) -> Value:
        inputs, tile = self.shape.inputs, self.shape.tile
        block = first // tile * self.branches + branch
        return (block * HALF + frequency) * (PERIOD * 2 * inputs * tile)

    def chain_offset(self, link: Value, frequency: Value) -> Value:
        return (link * HALF + frequency) * (PERIOD * 2 * self.shape.filters**2)

    def apply_map(self, pixels: Array) -> None:
        inputs, filters = self.shape.inputs, self.shape.filters
        for channel in loop(filters):
            weights = [self.map[channel + c * filters] * (1 / 255) for c in range(inputs)]
            for i in loop(PLANE):
                value = sum((pixels[i + c * PLANE] * w for c, w in enumerate(weights)), constant(0))
                self.state[channel * PLANE + i] = value
                if self.coupled:
                    self.mapped[channel * PLANE + i] = value

    def activate(self, rows: Rows, row: Value, layer: Value, first: Operand = 0) -> None:
        """Add a row of a layer's output to the state. ``rows`` starts at the filter ``first``."""
        unit, state = layer * self.shape.filters + first, self.state + first * PLANE + row * ROW
        gates, bias = self.gates + unit * PLANE + row * ROW, self.biases[unit + row // SIDE]

        def add(x: int, value: Complex) -> None:
            for i, summed in ((2 * x, value.real + bias), (2 * x + 1, value.imag + bias)):
                state.prefetch(i + ROW)
                if self.shape.relu:
                    gates[i] = active = summed > 0.0
                    state[i] += where(active, summed, 0.0)
                else:
                    decay = exp(constant(0) - summed)
                    output = constant(1) / (decay + 1.0)
                    gates[i] = decay * output * output
                    state[i] += output

        rows.get(row, add)

    def reverse_activation(self, rows: Rows, row: Value, layer: Value, first: Operand = 0) -> None:
        unit, state = layer * self.shape.filters + first, self.state + first * PLANE + row * ROW
        gates = self.gates + unit * PLANE + row * ROW

        def error(i: int) -> Value:
            state.prefetch(i + ROW)
            return where(gates[i], state[i], 0.0) if self.shape.relu else gates[i] * state[i]

        total = rows.put(row, lambda x: Complex(error(2 * x), error(2 * x + 1)))
        self.d_biases[unit + row // SIDE] += total.real + total.imag

    def apply_branches(self, pixels: Array) -> None:
        def scaled(row: Array, x: int) -> Complex:
            return read(row, 2 * x) * (1 / 255)

        image = Rows(self.rows, self.shape.inputs)
        for row in loop(image.channels * SIDE):
            image.put(row, functools.partial(scaled, pixels + row * ROW))
        for k in loop(HALF):
            self.image_column(k).gather(image, k)
        rows, outputs = Rows(self.rows, self.shape.tile), Column(self.first_column, self.shape.tile)
        for first in loop(self.shape.filters, self.shape.tile):
            for branch in loop(self.branches):
                for k in loop(HALF):
                    kernels = self.branch_kernels + self.branch_offset(first, branch, k)
                    upcoming = self.image_column(k + 1).array
                    products.multiply(self.image_column(k), kernels, outputs, upcoming)
                    outputs.scatter(rows, k)
                for row in loop(rows.channels * SIDE):
                    self.activate(rows, row, branch, first)

    def reverse_branches(self) -> None:
        rows, errors = Rows(self.rows, self.shape.tile), Column(self.first_column, self.shape.tile)
        for first in loop(self.shape.filters, self.shape.tile):
            for branch in loop(self.branches):
                for row in loop(rows.channels * SIDE):
                    self.reverse_activation(rows, row, branch, first)
                for k in loop(HALF):
                    errors.gather(rows, k)
                    gradient = self.d_branch_kernels + self.branch_offset(first, branch, k)
                    products.correlate(
                        self.image_column(k), errors, gradient, self.image_column(k + 1).array
                    )

    def apply_chain(self) -> None:
        def seen(row: Value, x: int) -> Complex:
            state, coupling = read(self.state + row * ROW, 2 * x), self.shape.coupling
            if self.coupled:
                return state * coupling + read(self.mapped + row * ROW, 2 * x) * (1 - coupling)
            return state

        filters = self.shape.filters
        inputs, outputs = Column(self.first_column, filters), Column(self.second_column, filters)
        # Memory is the bottleneck, so one sweep over the rows ends a link and starts the next.
        for link in loop(self.links + 1):
            rows, following = self.seen_by(link), self.seen_by(link + 1)
            remaining = self.links - link
            for row in loop(filters * SIDE):
                with when(link):
                    self.activate(rows, row, self.branches + link - 1)
                with when(remaining):
                    rows.put(row, functools.partial(seen, row))
            with when(remaining):
                for k in loop(HALF):
                    inputs.gather(rows, k)
                    kernels = self.chain_kernels + self.chain_offset(link, k)
                    products.multiply(inputs, kernels, outputs, following.at(k, 0))
                    outputs.scatter(following, k)

    def reverse_chain(self) -> None:
        def add(row: Value, x: int, value: Complex) -> None:
            shares = [(self.state, self.shape.coupling), (self.mapped, 1.0)]
            for array, share in shares if self.coupled else shares[:1]:
                write(array + row * ROW, 2 * x, read(array + row * ROW, 2 * x) + value * share)

        filters = self.shape.filters
        rows = Rows(self.rows, filters)
        inputs, errors = Column(self.first_column, filters), Column(self.second_column, filters)
        for done in loop(self.links + 1):
            remaining = self.links - done
            link = remaining - 1
            for row in loop(filters * SIDE):
                with when(done):
                    rows.get(row, functools.partial(add, row))
                with when(remaining):
                    self.reverse_activation(rows, row, self.branches + link)
            with when(remaining):
                for k in loop(HALF):
                    inputs.gather(self.seen_by(link), k)
                    errors.gather(rows, k)
                    offset = self.chain_offset(link, k)
                    kernels, gradient = self.chain_kernels + offset, self.d_chain_kernels + offset
                    products.correlate(inputs, errors, gradient, rows.at(k + 1, 0))
                    upcoming = self.seen_by(link).at(k + 1, 0)
                    products.multiply(errors, kernels, inputs, upcoming, adjoint=True)
                    inputs.scatter(rows, k)

    def apply_head(self, logits: Array) -> None:
        for i in range(2 * CLASSES):
            logits[i] = self.head_bias[i // 2]
        for channel in loop(self.shape.filters):
            for part in loop(2):
                sums = registers(CLASSES)
                for pixel in loop(SIDE * SIDE):
                    pixel += channel * (SIDE * SIDE)
                    for c in range(CLASSES):
                        sums[c] += self.state[pixel * 2 + part] * self.head[pixel * CLASSES + c]
                for c in range(CLASSES):
                    logits[part + 2 * c] += sums[c]

    def reverse_head(self, logits: Array, targets: Array) -> None:
        """``targets`` is one-hot, times each image's share of the batch's loss."""
        parts = []
        for places in (range(part, 2 * CLASSES, 2) for part in range(2)):
            top = functools.reduce(lambda a, b: where(a > b, a, b), (logits[i] for i in places))
            odds = [exp(logits[i] - top) for i in places]
            scale = sum((targets[i] for i in places), constant(0)) / sum(odds, constant(0))
            parts.append([odd * scale - targets[i] for odd, i in zip(odds, places, strict=True)])
        errors = [Complex(*pair) for pair in zip(*parts, strict=True)]
        for c, error in enumerate(errors):
            self.d_head_bias[c] += error.real + error.imag

        def term(state: Array, i: int) -> Value:
            z, error = read(state, 2 * (i // CLASSES)), errors[i % CLASSES]
            return z.real * error.real + z.imag * error.imag

        pixels = self.shape.filters * SIDE * SIDE
        for first in loop(pixels, LANES // 2):
            sums = (self.d_head + first * CLASSES).view(vectors.VECTOR)
            for i in range(CLASSES // 2):
                sums[i] += lane_sums(functools.partial(term, self.state + first * 2), i * LANES)
        for pixel in loop(pixels):
            terms = (error * self.head[pixel * CLASSES + c] for c, error in enumerate(errors))
            gradient = functools.reduce(Complex.__add__, terms)
            for array in (self.state, self.mapped) if self.coupled else (self.state,):
                write(array, pixel * 2, gradient)

    def reverse_map(self, pixels: Array) -> None:
        inputs, filters = self.shape.inputs, self.shape.filters
        gradient = self.mapped if self.coupled else self.state
        for channel in loop(filters):
            sums = registers(inputs)
            for i in loop(PLANE):
                for c in range(inputs):
                    sums[c] += pixels[i + c * PLANE] * gradient[channel * PLANE + i]
            for c in range(inputs):
                self.d_map[channel + c * filters] += sums[c] * (1 / 255)


@functools.cache
def compiled_passes(shape: Shape) -> Callable[..., None]:
    """``Passes.run`` as machine code. It takes the fields of ``Passes`` by name."""
    kinds = {field.name: vectors.VECTOR for field in fields(Passes)[1:]}
    kinds |= dict.fromkeys(("groups", "branches", "links", "learn"), vectors.INDEX)
    weights = "map", "branch_kernels", "chain_kernels", "biases", "head", "head_bias"
    sums = "d_branch_kernels", "d_chain_kernels", "d_head"
    kinds |= dict.fromkeys(weights + sums, vectors.FLOAT)
    kinds |= {"pixels": vectors.BYTES, "gates": vectors.MASK if shape.relu else vectors.VECTOR}
    return vectors.compiled(lambda **arguments: Passes(shape, **arguments).run(), kinds)

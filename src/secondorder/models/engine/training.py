"""A residual network's weights, its gradient on a batch, and RMSprop."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Self

import numpy as np
from scipy.special import log_softmax

from secondorder.models.engine.fourier import (
    HALF,
    LARGEST_KERNEL,
    PERIOD,
    PLANE,
    Column,
    KernelTransform,
    Rows,
)
from secondorder.models.engine.passes import GROUP, Shape, compiled_passes
from secondorder.models.engine.vectors import LANES, aligned
from secondorder.models.residual import CLASSES, SIDE, Layout, Residual

# A batch's gradient is always the sum over this many shards, so threads do not change the numbers.
SHARDS = 2
RHO, EPSILON = 0.9, 1e-7  # Keras' RMSprop


class Groups(NamedTuple):
    """A batch in groups, with a group's images along the last axis. Blank ones fill the last."""

    pixels: np.ndarray  # groups, channels and a constant, width, height, images
    targets: np.ndarray  # groups, classes, images
    labels: np.ndarray

    @classmethod
    def of(cls, pixels: np.ndarray, labels: np.ndarray) -> Self:
        """``pixels`` holds bytes, as (images, height, width, channels)."""

        def grouped(array: np.ndarray) -> np.ndarray:
            array = np.pad(array, [(0, -len(array) % GROUP)] + [(0, 0)] * (array.ndim - 1))
            return np.stack([group.T for group in np.split(array, len(array) // GROUP)]).copy()

        pixels = np.concatenate([pixels, np.full_like(pixels[..., :1], 255)], axis=-1)
        targets = np.eye(CLASSES, dtype="float32")[labels] / len(labels)
        return cls(grouped(pixels), grouped(targets), labels)


class FlatWeights:
    """Named views of one flat vector, which holds the weights or their gradient."""

    def __init__(self, network: Residual) -> None:
        depth, filters, kernel = network.depth, network.filters, network.kernel
        shapes = [
            (network.channels + 1, filters),  # the last row is the bias
            (depth, kernel, kernel, filters, filters),
            (depth, filters),
            (filters, SIDE, SIDE, CLASSES),  # in the order of the planes: filters, width, height
            (CLASSES,),
        ]
        self.flat = np.zeros(network.parameters, "float32")
        pieces = np.split(self.flat, np.cumsum([math.prod(shape) for shape in shapes[:-1]]))
        self.map, self.kernels, self.biases, self.head, self.head_bias = (
            piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True)
        )

    def _views(self) -> list[np.ndarray]:
        layers = [array for pair in zip(self.kernels, self.biases, strict=True) for array in pair]
        return [self.map[:-1], self.map[-1], *layers, self.head.swapaxes(0, 2), self.head_bias]

    def get(self) -> list[np.ndarray]:
        """The arrays that the Keras model's ``get_weights`` would return."""
        *others, head, bias = (view.copy() for view in self._views())
        return [*others, head.reshape(-1, CLASSES), bias]

    def set(self, arrays: Sequence[np.ndarray]) -> None:
        for view, array in zip(self._views(), arrays, strict=True):
            view[...] = array.reshape(view.shape)


def serves(network: Residual) -> bool:
    return network.side == SIDE and network.kernel <= LARGEST_KERNEL


def _spectra(layers: int, channels: int) -> np.ndarray:
    return aligned(layers, HALF, PERIOD, 2 * channels).view("complex64")


class FourierEngine:
    """Trains a residual network with RMSprop, on one thread or on two."""

    def __init__(self, network: Residual, rate: float, threads: int = 1) -> None:
        if not serves(network):
            raise ValueError(
                f"The engine needs the side {SIDE} and a kernel up to {LARGEST_KERNEL}."
            )
        self.network, self.rate, self.shape = network, rate, Shape.of(network)
        self.weights, self.squares, self.steps = FlatWeights(network), FlatWeights(network), 0
        self._run, self._transform = compiled_passes(self.shape), KernelTransform(network.kernel)
        # With one layer the layouts are the same network, and take the same path so that they tie.
        self._branches = network.depth if network.layout == Layout.PARALLEL else 1
        self._kernels = self._kernel_spectra()
        self._memories = [self._memory() for _ in range(min(threads, SHARDS))]
        self._pool = ThreadPoolExecutor(len(self._memories))

    def _kernel_spectra(self) -> dict[str, np.ndarray]:
        filters, tile = self.shape.filters, self.shape.tile
        return {
            "branch_kernels": _spectra(filters // tile * self._branches, self.shape.inputs * tile),
            "chain_kernels": _spectra(self.network.depth - self._branches, filters**2),
        }

    def _memory(self) -> dict[str, np.ndarray]:
        """What one thread writes to. Sizes count vectors."""
        inputs, filters, depth = self.shape.inputs, self.shape.filters, self.network.depth
        sizes = {
            "d_map": inputs * filters,
            "d_biases": depth * filters,
            "d_head": filters * SIDE * SIDE * CLASSES // LANES,
            "d_head_bias": CLASSES,
            "state": filters * PLANE,
            "mapped": filters * PLANE,
            "gates": depth * filters * PLANE,
            "image_columns": HALF * Column.size(inputs),
            "seen": (depth - self._branches + 1) * Rows.size(filters),
            "rows": Rows.size(max(inputs, filters)),
            "first_column": Column.size(filters),
            "second_column": Column.size(filters),
        }
        sums = {f"d_{name}": array for name, array in self._kernel_spectra().items()}
        return sums | {name: aligned(size, LANES) for name, size in sizes.items()}

    def _transform_kernels(self) -> None:
        kernels, branches, tile = self.weights.kernels, self._branches, self.shape.tile
        folded = self.weights.map @ kernels[:branches]
        tiles = np.moveaxis(folded.reshape(*folded.shape[:-1], -1, tile), -2, 0)
        self._transform.forward(
            tiles.reshape(-1, *tiles.shape[2:]), self._kernels["branch_kernels"]
        )
        self._transform.forward(kernels[branches:], self._kernels["chain_kernels"])

    def _gradient(self, memory: dict[str, np.ndarray]) -> np.ndarray:
        """Turn the sums that the passes left into the gradient, and clear them."""
        weights, found, branches = self.weights, FlatWeights(self.network), self._branches
        side, inputs, tile = self.network.kernel, self.shape.inputs, self.shape.tile
        self._transform.backward(memory["d_chain_kernels"], found.kernels[branches:])
        tiles = np.empty(
            (self.shape.filters // tile, branches, side, side, inputs, tile), "float32"
        )
        self._transform.backward(memory["d_branch_kernels"], tiles.reshape(-1, *tiles.shape[2:]))
        folded = np.concatenate(list(tiles), axis=-1)
        found.kernels[:branches] = weights.map.T @ folded
        summed = 0, 1, 2, 4  # the layers, the taps and the outputs
        found.map[...] = np.tensordot(folded, weights.kernels[:branches], (summed, summed))
        found.map += memory["d_map"].sum(1).reshape(found.map.shape)
        found.biases[...] = memory["d_biases"].sum(1).reshape(found.biases.shape)
        found.head[...] = memory["d_head"].reshape(found.head.shape)
        found.head_bias[...] = memory["d_head_bias"].sum(1)
        for name, array in memory.items():
            if name.startswith("d_"):
                array.fill(0)
        return found.flat

    def _passes(self, batch: Groups, learn: bool) -> tuple[np.ndarray, list[np.ndarray]]:
        """The logits, and each shard's gradient."""
        self._transform_kernels()
        logits, weights = np.empty_like(batch.targets), self.weights
        shared = {name: getattr(weights, name) for name in ("map", "biases", "head", "head_bias")}
        counts = {"branches": self._branches, "links": self.network.depth - self._branches}
        arrays = {"pixels": batch.pixels, "targets": batch.targets, "logits": logits}

        @np.errstate(all="ignore")
        def shard(number: int) -> np.ndarray:
            memory = self._memories[number % len(self._memories)]
            own = {name: np.array_split(array, SHARDS)[number] for name, array in arrays.items()}
            given = shared | self._kernels | memory | own | counts
            self._run(**given, groups=len(own["logits"]), learn=learn)
            return self._gradient(memory) if learn else np.empty(0)

        gradients = list(self._pool.map(shard, range(SHARDS)))
        return logits.swapaxes(1, 2).reshape(-1, CLASSES)[: len(batch.labels)], gradients

    def predict(self, batch: Groups) -> np.ndarray:
        return self._passes(batch, learn=False)[0]

    def gradient(self, batch: Groups) -> tuple[float, np.ndarray]:
        """The batch's mean cross-entropy, and its gradient in the order of ``weights.flat``."""
        logits, gradients = self._passes(batch, learn=True)
        chosen = log_softmax(logits.astype("float64"), axis=1)[range(len(logits)), batch.labels]
        return -chosen.mean(), sum(gradients[1:], gradients[0])

    def step(self, batch: Groups) -> float:
        """Update the weights, and return the loss that they had."""
        with np.errstate(all="ignore"):  # a diverged run shows in its loss
            loss, gradient = self.gradient(batch)
            self.squares.flat[...] = RHO * self.squares.flat + (1 - RHO) * gradient**2
            self.weights.flat -= self.rate * gradient / np.sqrt(self.squares.flat + EPSILON)
        self.steps += 1
        return loss

    def get_state(self) -> list[np.ndarray]:
        """Keras' weights and then its RMSprop's variables, so that either can resume the other."""
        scalars = np.array(self.steps), np.array(self.rate, "float32")
        return [*self.weights.get(), *scalars, *self.squares.get()]

    def set_state(self, arrays: Sequence[np.ndarray]) -> None:
        count = len(arrays) // 2 - 1
        self.weights.set(arrays[:count])
        self.steps = int(arrays[count])
        self.squares.set(arrays[-count:])

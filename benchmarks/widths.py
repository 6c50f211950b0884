"""How the time of the preconditioned methods grows when a layer becomes ten times as wide."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import secondorder as so
from benchmarks.timing import at_most, in_turns
from secondorder.models.dense import Stack

PAIRS = [((800, 8, 1), (8000, 8, 1)), ((20, 400, 1), (20, 4000, 1))]


def _fit(sizes: tuple[int, ...], method: str) -> partial[so.Result]:
    x = np.random.default_rng(0).normal(size=(500, sizes[0])).astype("float32")
    model = Stack(sizes).build("float32")
    return partial(so.fit, model, x, x[:, 0], "mse", method, max_gradients=20, gtol=0)


def main() -> Iterator[bool]:
    for method in ("pcg", "plbfgs"):
        for pair in PAIRS:
            narrow, wide = in_turns(*(_fit(sizes, method) for sizes in pair), rounds=2)
            yield at_most(f"{method}, {pair[1]} / {pair[0]}", wide / narrow, 15)

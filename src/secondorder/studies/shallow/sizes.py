"""The sizes at which Chapter 5's experiments run, and the networks of each figure and table.

A scale model with the factor k divides the image side and the kernel by k, and the images and the
batch by k². It keeps the epochs, the number of steps, the rate and, nearly, the ratio Q.
"""

import functools
from enum import StrEnum
from itertools import product
from typing import Any

import numpy as np

from secondorder.data import images
from secondorder.models.residual import CLASSES, SIDE, Residual

Settings = dict[str, Any]

POWERS = (1, 2, 4, 8, 16, 32)
KERNELS = (1, 2, 4, 6, 8, 16)
ACTIVATIONS = ("relu", "sigmoid")
RATES = (1e-2, 1e-3, 1e-4, 1e-5)
Q_EDGES = (0, 1, 3, 10, np.inf)  # of the intervals in Table 5.2
SAMPLED_NETWORKS = 6  # in each of those intervals
PUBLISHED_EXAMPLES = {"mnist": 60_000, "cifar10": 50_000}
PUBLISHED: Settings = {"test_examples": 10_000, "batch": 512, "epochs": 100, "rate": 1e-4}
FIGURE_DEFAULTS: Settings = {"filters": 1, "kernel": 16, "activation": "relu"}
FIGURES: dict[str, list[Settings]] = {
    "depth": [{"depth": c} for c in POWERS],
    "filters": [{"depth": 16, "filters": f} for f in POWERS],
    "ratio": [{"depth": c, "filters": 32 // c} for c in POWERS],
}


class Size(StrEnum):
    """From the least to the most like the published runs."""

    SHORT = "short"  # whole images, but a few hundred steps
    QUARTER = "quarter"
    HALF = "half"
    PUBLISHED = "published"


FACTORS = {Size.QUARTER: 4, Size.HALF: 2, Size.PUBLISHED: 1}


def scaled(settings: Settings, factor: int) -> Settings:
    """The scale model of a run with these settings. It still validates on all 10,000 images."""
    return settings | {
        "side": SIDE // factor,
        "kernel": settings["kernel"] // factor,
        "examples": settings["examples"] // factor**2,
        "batch": settings["batch"] // factor**2,
    }


def _networks(kernels: tuple[int, ...]) -> list[Settings]:
    names = "depth", "filters", "kernel", "activation"
    values = product(POWERS, POWERS, kernels, ACTIVATIONS)
    return [dict(zip(names, value, strict=True)) for value in values]


def _at_every_rate(networks: list[Settings]) -> list[Settings]:
    return [network | {"rate": rate} for network, rate in product(networks, RATES)]


def rate_controls(size: Size) -> list[Settings]:
    """Figure 5.3's networks at other rates.

    At full size, the two-layer network runs at each published rate. It is the cheapest whose
    layouts differ, and it shows whether the rate matters outside the scale models too.

    A scale model runs at rates that make up for its smaller layers. RMSprop moves every weight by
    about the rate, and a unit has k² times fewer weights, each about k times larger. So k times the
    rate keeps a weight's relative change, and k² that of the unit.
    """
    if size is Size.SHORT:
        return []
    if size is Size.PUBLISHED:
        return _at_every_rate([{"depth": 2}])
    rates = [PUBLISHED["rate"] * FACTORS[size] ** power for power in (1, 2)]
    return [network | {"rate": rate} for network, rate in product(FIGURES["depth"], rates)]


def whole_table() -> list[Settings]:
    return _at_every_rate(_networks(KERNELS))


def _interval(network: Settings, dataset: str, factor: int) -> int:
    shape = network["depth"], network["filters"], network["kernel"] // factor
    model = Residual("parallel", *shape, channels=images.channels(dataset), side=SIDE // factor)
    q = CLASSES * (PUBLISHED_EXAMPLES[dataset] // factor**2) / model.parameters
    return int(np.searchsorted(Q_EDGES, q, side="right"))


@functools.cache
def table_sample(dataset: str, factor: int) -> list[Settings]:
    """Six random networks of the published grid from each interval of Q, each at every rate.

    Only kernels that the factor divides can be scaled. A network is left out if scaling moves it
    to another interval.
    """
    networks = _networks(tuple(kernel for kernel in KERNELS if kernel % factor == 0))
    # RandomState, because NumPy promises never to change its numbers.
    shuffled = [networks[i] for i in np.random.RandomState(0).permutation(len(networks))]
    places = [{_interval(network, dataset, k) for k in (1, factor)} for network in shuffled]
    chosen = []
    for interval in range(1, len(Q_EDGES)):
        inside = [n for n, place in zip(shuffled, places, strict=True) if place == {interval}]
        chosen += inside[:SAMPLED_NETWORKS]
    return _at_every_rate(chosen)


def latin_square() -> list[Settings]:
    """The short runs' table: four shapes, and each kernel meets each shape and rate once."""
    shapes = enumerate([(4, 1), (4, 4), (2, 8), (1, 32)])
    return [
        {
            "depth": depth,
            "filters": filters,
            "kernel": kernel,
            "rate": RATES[(i + s) % 4],
            "activation": ACTIVATIONS[(i // 2 + s) % 2],
        }
        for (s, (depth, filters)), (i, kernel) in product(shapes, enumerate((1, 4, 8, 16)))
    ]

"""The primer's experiments: approximation, region counts, signals, and trainability over depth."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd

from secondorder.data import bundled
from secondorder.models import relu
from secondorder.models.dense import Stack, equal_size, perceptron, restart
from secondorder.runs.spec import Context, Outcome, Spec, data_hash
from secondorder.studies import parameters as p
from secondorder.studies import training
from secondorder.studies.study import Grid

PIECES = (5, 10, 20)
RANDOM_NETWORKS = 5
SCALINGS: dict[str, Callable[[int, int], float]] = {
    "forward": lambda fan_in, fan_out: 2 / fan_in,
    "backward": lambda fan_in, fan_out: 2 / fan_out,
    "averaged": lambda fan_in, fan_out: 4 / (fan_in + fan_out),
}
FUNNEL = [round(1024 * 0.75**layer) for layer in range(9)]
PARAMETERS = 12_000
PIXELS = 14 * 14


def curve(x: np.ndarray) -> np.ndarray:
    """The function that the shallow networks approximate on [0, 2]."""
    return np.sin(3 * x + x**2) * np.exp(-x / 3)


def approximations() -> pd.DataFrame:
    x = np.linspace(0, 2, 401)
    networks = {n: relu.interpolant(curve, np.linspace(0, 2, n + 1)) for n in PIECES}
    return pd.concat(
        pd.DataFrame({"regions": n, "x": x, "target": curve(x), "y": relu.evaluate(net, x)[:, 0]})
        for n, net in networks.items()
    )


@functools.cache
def region_counts() -> pd.DataFrame:
    """For each width and depth: the bounds, a constructed network's counts and random ones'."""
    rows = []
    for depth, units in product((1, 2, 3), (3, 4, 6, 8)):
        built = functools.reduce(relu.compose, [relu.zigzag(units)] * depth)
        rng = np.random.default_rng([units, depth])
        drawn = [relu.random_network(units, depth, rng) for _ in range(RANDOM_NETWORKS)]
        rows.append(
            {
                "layers": depth,
                "units": units,
                "parameters": relu.parameters(built),
                "formula": 3 * units + 1 + (depth - 1) * units * (units + 1),
                "bound": (units + 1) ** depth,
                "constructed": relu.regions(built, 0, 1),
                "random": max(relu.regions(network, -1000, 1000) for network in drawn),
            }
        )
    return pd.DataFrame(rows)


@functools.cache
def signals() -> pd.DataFrame:
    """Second moments through a narrowing network, under each of He's scalings."""
    frames = []
    for (scaling, variance), seed in product(SCALINGS.items(), range(10)):
        forward, backward = relu.second_moments(FUNNEL, variance, np.random.default_rng(seed))
        moments = {"layer": range(len(FUNNEL)), "forward": forward, "backward": backward}
        frames.append(pd.DataFrame(moments).assign(scaling=scaling, seed=seed))
    return pd.concat(frames)


@functools.lru_cache(maxsize=2)
def _model(depth: int) -> object:
    return perceptron(equal_size(PIXELS, 10, depth, PARAMETERS), "relu", 0)


@dataclass(frozen=True)
class DepthRun(Spec):
    """A plain ReLU network, trained by full-batch Adam on digits pooled to 14 × 14 pixels."""

    kind = "depth"

    depth: int
    seed: int
    budget: int

    @property
    def revision(self) -> int:
        return training.REVISIONS["adam"]

    @property
    def setup(self) -> object:
        return self.depth

    @property
    def rtol(self) -> float:
        return training.RTOL["float32"]

    def shortened(self) -> "DepthRun":
        return replace(self, budget=min(self.budget, training.VERIFIED_STEPS))

    def cost(self) -> float:
        stack = Stack((PIXELS, *[20] * self.depth, 10))
        return 0.5 + self.budget * training.gradient_seconds(stack, 5000, "float32")

    def run(self, context: Context) -> Outcome:
        import keras

        images, labels = bundled.digits()
        x = images.reshape(-1, 14, 2, 14, 2).mean((2, 4)).reshape(-1, PIXELS) / 255
        model: keras.Model = _model(self.depth)
        restart(model, "relu", self.seed)
        loss = training.cross_entropy()
        result = training.fit(model, x, labels, loss, "adam", max_iterations=self.budget, gtol=0)
        measured = {
            "loss": result.loss,
            "width": model.layers[0].units,
            "parameters": model.count_params(),
            "stop": result.stop.name,
        }
        return Outcome(measured, data_hash(images), training.thin(result.history, 16, "loss"))


@dataclass(frozen=True)
class Parameters(p.Parameters):
    depths: tuple[int, ...] | None = p.parameter(p.several(p.whole(1)))
    seeds: tuple[int, ...] | None = p.parameter(p.seed_list)
    budget: int | None = p.parameter(p.whole(1))


def grid(given: Parameters) -> Grid:
    depths = sorted(given.depths or ((1, 2) if given.quick else (1, 2, 4, 8, 16, 32)))
    seeds = given.seeds or range(1 if given.quick else 5)
    budget = given.budget or (10 if given.quick else 300)
    return {"depth": [DepthRun(depth, seed, budget) for depth, seed in product(depths, seeds)]}

"""Chapter 2's grid: random starts against starts from the regression's SVD."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from secondorder.optim.regression import low_rank_regression
from secondorder.runs.spec import Context, Outcome, Spec, data_hash
from secondorder.studies import capacity
from secondorder.studies.study import Grid
from secondorder.studies.teachers import METHODS, TeacherRun, network, problem

CONDITIONS = ("as published", "noisy targets", "uneven inputs", "both")


@dataclass(frozen=True)
class Parameters(capacity.Parameters):
    pass


@dataclass(frozen=True)
class RankFit(Spec):
    """The truncated regression matrix against the best map of the same rank."""

    kind = "rank"
    stable = ("truncated", "reduced_rank")

    teacher: str
    condition: str
    seed: int

    def cost(self) -> float:
        return 0.1 + network(self.teacher).parameters / 2e5

    def run(self, context: Context) -> Outcome:
        x, y, _, _ = problem(self.teacher, self.seed)
        rng = np.random.default_rng([self.seed, 99])
        if self.condition in ("noisy targets", "both"):
            y = y + 0.1 * y.std() * rng.standard_normal(y.shape)
        if self.condition in ("uneven inputs", "both"):
            x = x * np.geomspace(0.1, 10, x.shape[1])
        design = np.column_stack([x, np.ones(len(x))])
        measured = {"variance": y.var(0).mean()}
        for name in self.stable:
            into, out = low_rank_regression(
                design, y, network(self.teacher).sizes[1], name != "truncated"
            )
            measured[name] = round(np.mean((design @ into @ out - y) ** 2), 15)
        return Outcome(measured, data_hash(x))


def grid(given: Parameters) -> Grid:
    seeds = given.seeds or range(3)
    repeats = range(2 if given.quick else 5)
    shallow = [f"{size}1" for size in given.classes]

    def run(name: str, method: str, seed: int, start: str, repeat: int = 0) -> TeacherRun:
        budget = 0 if method == "none" else given.steps
        return TeacherRun(name, name, method, budget, seed, start, repeat)

    deep = [f"{given.focus}{depth}" for depth in ((3,) if given.quick else (3, 5))]
    methods, deep_seeds = (["cg"], seeds[:1]) if given.quick else (["rmsprop", "cg"], seeds)
    return {
        "table": [run(*c) for c in product(shallow, METHODS, seeds, ["random"], repeats)]
        + [run(*c) for c in product(shallow, ["none", *METHODS], seeds, ["svd"])],
        "rescaled": [
            run(*c) for c in product(shallow, ["none"], seeds, ["svd", "rescaled", "reduced-rank"])
        ],
        "rank": [RankFit(*c) for c in product(shallow, CONDITIONS, seeds)],
        "deep": [
            run(*c) for c in product(deep, methods, deep_seeds, ["random", "svd", "layerwise"])
        ],
    }

"""Chapter 2's grid: random starts against starts from the regression's SVD."""

from itertools import product
from typing import Any

from secondorder.studies.methods import Method
from secondorder.studies.study import Grid
from secondorder.studies.svd.runs import Condition, RankFit
from secondorder.studies.teachers import CLASSES, METHODS, Start, TeacherParameters, TeacherRun

Parameters = TeacherParameters
EXAMPLES_PER_INPUT = (1.25, 2, 4, 8)  # the published problems have 0.8


def grid(given: Parameters) -> Grid:
    seeds = given.seeds or range(3)
    repeats = range(2 if given.quick else 5)
    shallow = [f"{size}1" for size in given.classes]

    def run(name: str, method: Method, seed: int, start: Start, repeat: int = 0) -> TeacherRun:
        budget = 0 if method == "none" else given.steps
        return given.vary(TeacherRun(name, name, method, budget, seed, start, repeat))

    deep = [f"{given.focus}{depth}" for depth in ((3,) if given.quick else (3, 5))]
    methods, deep_seeds = (
        ([Method.CG], seeds[:1]) if given.quick else ([Method.RMSPROP, Method.CG], seeds)
    )
    untrained = Start.SVD, Start.RESCALED
    deep_starts = Start.RANDOM, Start.SVD, Start.LAYERWISE
    compared = given.methods or METHODS
    shape: dict[str, Any] = {"width": given.width, "activation": given.activation}
    overdetermined = [
        RankFit(name, condition, seed, round(factor * CLASSES[name[0]][0]), **shape)
        for name in shallow[:2]
        for factor, condition, seed in product(EXAMPLES_PER_INPUT, Condition, seeds)
    ]
    return {
        "overdetermined": overdetermined,
        "table": [run(*c) for c in product(shallow, compared, seeds, [Start.RANDOM], repeats)]
        + [run(*c) for c in product(shallow, [Method.NONE, *compared], seeds, [Start.SVD])],
        "rescaled": [run(*c) for c in product(shallow, [Method.NONE], seeds, untrained)],
        "rank": [
            RankFit(name, Condition.PUBLISHED, seed, given.examples, **shape)
            for name, seed in product(shallow, seeds)
        ],
        "deep": [run(*c) for c in product(deep, methods, deep_seeds, deep_starts)],
    }

"""Chapter 1's grid: shallow and deep students fit each other's teachers."""

from dataclasses import replace
from itertools import product
from typing import Any

from secondorder.studies import decay
from secondorder.studies.methods import Method
from secondorder.studies.study import Grid
from secondorder.studies.teachers import (
    METHODS,
    Generator,
    Settings,
    Start,
    Stopping,
    TeacherParameters,
    TeacherRun,
)

Parameters = TeacherParameters
CONTROL_SEEDS = 5
# Class A has 50 outputs and about 3,000 parameters, so these give Q from 0.5 to 16.
Q_EXAMPLES = (30, 60, 80, 125, 250, 500, 1000)
Q_NOISE = 0.3


def grid(given: Parameters) -> Grid:
    seeds = given.seeds or range(3 if given.quick else 15)
    few, focus = seeds[:CONTROL_SEEDS], given.focus

    def run(
        size: str, depths: tuple[object, object], method: Method, seed: int, **other: Any
    ) -> TeacherRun:
        student, teacher = (f"{size}{depth}" for depth in depths)
        budget = 0 if method == "none" else given.steps
        return TeacherRun(student, teacher, method, budget, seed, **other)

    # The quick scale leaves out five-layer networks, which take longest to compile.
    deep = (3,) if given.quick else (3, 5)
    cross = [(1, depth) for depth in deep] + [(depth, 1) for depth in deep]
    blocks = [(depth, depth) for depth in (1, *deep)] + cross  # in the order of Table 1.3
    strong = (Method.RMSPROP, Method.CG)
    variants = list(product(Generator, Settings))
    wide = [(f"{depth}w", 1) for depth in deep]
    parts = {
        "cross": [run(*c) for c in product(given.classes, cross, [Method.RMSPROP], seeds)],
        "blocks": [
            run(focus, *c) for c in product(blocks, strong if given.methods else METHODS, seeds)
        ],
        "compared": [run(focus, *c) for c in product(blocks, given.methods or METHODS, seeds)],
        "scipy": [run(focus, *c) for c in product(blocks, [Method.SCIPY_CG], few)],
        "settings": [
            run(focus, (1, 1), method, seed, generator=generator, settings=settings)
            for (generator, settings), method, seed in product(variants, METHODS, few)
            if (method, settings) != ("cg", "keras")
        ],
        "wide": [run(focus, *c) for c in product(wide, strong, seeds)],
        "closed form": [
            run(focus, (1, depth), Method.NONE, seed, start=Start.RESCALED)
            for depth, seed in product((1, *deep), few)
        ],
        "fair": [run("F", *c) for c in product(cross, strong, few)],
    }
    parts = {name: [given.vary(spec) for spec in part] for name, part in parts.items()}
    parts["equal budgets"] = [
        given.vary(run(focus, *c, stopping=Stopping.GRADIENTS))
        for c in product(cross + wide, [Method.CG], seeds)
    ]
    parts["determination"] = [
        replace(given.vary(spec), examples=examples, noise=noise)
        for depth, seed in product((1,) if given.quick else (1, 3), few)
        for spec in [run("A", (depth, depth), Method.CG, seed, stopping=Stopping.GRADIENTS)]
        for examples, noise in product((80, 250) if given.quick else Q_EXAMPLES, (0, Q_NOISE))
    ]

    def decaying(method: str, depth: int, seed: int, rate: float) -> TeacherRun:
        return run(focus, (depth, depth), Method(method), seed, rate=rate, decay_steps=given.steps)

    rivals = [
        decaying(method, depth, seed, rate)
        for (method, rate), depth, seed in product(decay.RATES.items(), (1, *deep), few)
    ] + [
        run(focus, (depth, depth), method, seed, stopping=Stopping.GRADIENTS)
        for method, depth, seed in product((Method.CG, Method.PCG), (1, *deep), few)
    ]
    parts["decay"] = [given.vary(spec) for spec in rivals]
    if given.scale == "book" and not given.overrides:
        parts["decay"] = decay.shipped("capacity", parts["decay"])
    return parts

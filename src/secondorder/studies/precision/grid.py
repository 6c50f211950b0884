"""Chapter 4's grid: CG in single and double precision, against RMSprop."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Annotated, Any

from pydantic import Field

from secondorder.studies import decay
from secondorder.studies import parameters as p
from secondorder.studies.methods import REGISTERED, Method
from secondorder.studies.precision.runs import (
    LEAK,
    SIZES,
    WIDTHS,
    FirstTrial,
    Precision,
    PrecisionRun,
    Size,
    Summation,
)
from secondorder.studies.study import Grid, shipped_records

PUBLISHED_BUDGET = 6000
BETTER = (Method.CG, Method.PCG)  # our methods, both with the Wolfe search
CHOOSABLE = (Method.CG_BRENT, Method.RMSPROP, Method.SGD, Method.ADAM, *REGISTERED)
FIRST_STEPS = (1e-8, 1e-6, 1e-4, 1e-2, 1.0, 1e2, 1e4)
SUMS = (Summation.MEAN, Summation.RUNNING, Summation.SUM)
TOLERANCES = (0.5, 1e-2, 1e-4)
STALL_ITERATIONS = 5
CURE_EPOCHS = 300
CONTROL_SEEDS = 3
# The two settings that the text leaves open. Our own reading of each comes on top of these.
START_SCALES = (0.125, 0.25, 0.5, 1.0)
EXAMPLES_PER_INPUT = (0.4, 1.5, 2.5)
SGD_RATES = (0.01, 0.1)  # Keras' default, and the rate that reproduces Chapter 1
# The start of Figure 4.A. A larger network stalls from a larger start.
SMALL_START = dict.fromkeys(Size, 0.25) | {Size.PUBLISHED: 0.5}
LONGER, NEAR_TEACHER = 4, 0.25
HALVED_STARTS = (4.0, 2.0, 1.0)  # of the hardest task, from its usual one

SCALE_SIZES = {"quick": list(Size)[:1], "book": list(Size)[1:3], "paper": list(Size)[1:]}
# The book's part of the two large sizes, by size and number of hidden layers.
LONG_TASKS = (("1mio", 1), ("4mio", 1), ("4mio", 5))
# The arms that the dissertation plots.
CG32, CG64, RMS32 = PLOTTED = (
    (Method.CG_BRENT, Precision.SINGLE),
    (Method.CG_BRENT, Precision.DOUBLE),
    (Method.RMSPROP, Precision.SINGLE),
)


class Parameters(p.Parameters):
    VARIATIONS = ("start_scale", "examples_per_input", "methods")

    sizes: p.Several[Annotated[Size, p.one_of(*Size)]] | None = None
    seeds: p.Seeds | None = None
    budget: p.Whole | None = p.at_least(3)
    start_scale: Annotated[p.Positive, Field(le=100)] | None = None
    examples_per_input: Annotated[p.Positive, Field(le=100)] | None = None
    methods: p.Several[Annotated[Method, p.one_of(*CHOOSABLE)]] | None = None

    @property
    def chosen_sizes(self) -> list[Size]:
        return sorted(self.sizes or SCALE_SIZES[self.scale], key=SIZES.__getitem__)

    @property
    def control_seeds(self) -> Sequence[int]:
        return (self.seeds or range(1 if self.quick else CONTROL_SEEDS))[:CONTROL_SEEDS]

    def run(
        self,
        size: Size,
        task: tuple[int, int],
        arm: tuple[Method, Precision],
        seed: int,
        **changes: Any,
    ) -> PrecisionRun:
        """A run under these parameters. A control's own ``changes`` come before a variation."""
        settings: dict[str, Any] = {
            "budget": self.budget or (120 if self.quick else PUBLISHED_BUDGET),
            "start_scale": self.start_scale,
            "examples_per_input": self.examples_per_input,
        }
        return PrecisionRun(size, *task, *arm, seed, **settings | changes)


def _whole_runs(given: Parameters, size: Size) -> list[PrecisionRun]:
    """The published three methods on every task of a size, and the others where they matter."""
    every_method = SIZES[size] <= SIZES["30k"] and not given.quick
    seeds = given.seeds or range(5 if every_method else 1)
    runs = []
    for layers, d, seed in product((1, 5) if given.quick else WIDTHS, LEAK, seeds):
        for method, dtype in product((Method.CG_BRENT, Method.RMSPROP, *BETTER), Precision):
            if method in BETTER:
                full_size = (size, d, method, dtype) == ("4mio", 2, "pcg", "float32")
                wanted = (layers, d) == (5, 4) or (layers != 2 and (every_method or full_size))
            else:
                wanted = (method, dtype) in PLOTTED or every_method
            if wanted:
                runs.append(given.run(size, (layers, d), (method, dtype), seed))
    return runs


def _published(given: Parameters) -> dict[str, list[PrecisionRun]]:
    whole = [run for size in given.chosen_sizes for run in _whole_runs(given, size)]
    if given.scale == "book" and not given.overrides:  # a changed setting must not cost hours
        whole += [
            run
            for size in (Size.LARGE, Size.PUBLISHED)
            for run in _whole_runs(given, size)
            if (size, run.layers) in LONG_TASKS and (run.method not in BETTER or run.d == 2)
        ]
    main = [run for run in whole if run.method not in BETTER]
    chosen = [
        replace(run, method=method)
        for method in given.methods or ()
        for run in main
        if run.method is Method.CG_BRENT
    ]
    better = [run for run in whole if run.method in BETTER]
    return {"main": main, "compared": chosen or main, "better": better}


def _searches(given: Parameters) -> dict[str, list[PrecisionRun]]:
    """The first five iterations of the five-layer tasks, under other settings of the search."""
    sizes, seed = given.chosen_sizes, given.control_seeds[0]
    if given.quick:
        variants: list[dict[str, Any]] = [{"first_step": 1e-8}, {}, {"summation": "running"}]
    else:
        variants = [
            *({"summation": s, "first_step": t} for s, t in product(SUMS, FIRST_STEPS)),
            *({"dtype": "float64", "first_step": t} for t in FIRST_STEPS),
            *({"tolerance": t} for t in TOLERANCES),
        ]
    bases = [
        given.run(sizes[0], (5, d), CG32, seed, max_iterations=STALL_ITERATIONS)
        for d in ([2] if given.quick else LEAK)
    ]
    return {"stall": [replace(base, **variant) for base, variant in product(bases, variants)]}


def _small_starts(given: Parameters) -> dict[str, list[PrecisionRun]]:
    """Where float32 stalls, what cures it, and whole runs from such a start."""
    quick, seeds = given.quick, given.control_seeds
    small = [size for size in given.chosen_sizes if SIZES[size] <= SIZES["300k"]] or [Size.SMALL]
    scales = (SMALL_START[Size.TINY], None) if quick else (*START_SCALES, None)
    tasks = [(1, 2), (5, 2)] if quick else [(1, 2), (2, 2), (5, 2), (5, 4)]
    openings = list(product(small, tasks, (CG32, CG64), seeds, scales))
    if not quick and not given.overrides:  # a changed setting must not cost many minutes
        deep = [(5, 2), (5, 4)]
        openings += product([Size.PUBLISHED], deep, [CG32], seeds, scales[1:])
        openings += product(
            [Size.PUBLISHED], deep, [CG64], seeds[:1], [SMALL_START[Size.PUBLISHED]]
        )

    cures: list[tuple[tuple[Method, Precision], float | None]] = [
        (CG32, 1),
        (CG64, 1),
        (CG32, None),
    ]
    cures += [((method, Precision.SINGLE), 1) for method in BETTER]
    epochs = min(given.budget or CURE_EPOCHS, 120 if quick else CURE_EPOCHS)

    whole = given.chosen_sizes[-1:]
    if {"book": not given.overrides, "paper": not given.sizes}.get(given.scale):
        whole = [Size.MEDIUM, Size.PUBLISHED]
    return {
        "map": [
            given.run(size, task, arm, seed, max_iterations=STALL_ITERATIONS, start_scale=scale)
            for size, task, arm, seed, scale in openings
        ],
        "cures": [
            given.run(size, (5, 4), arm, seed, budget=epochs, start_scale=scale, first_step=step)
            for size, scale, (arm, step), seed in product(small, scales[:-1][:2], cures, seeds)
        ],
        "small start": [
            given.run(size, (5, d), arm, seeds[0], start_scale=SMALL_START[size])
            for size, d, arm in product(whole, LEAK, PLOTTED)
            if arm != RMS32 or size is not Size.PUBLISHED
        ],
    }


def _open_settings(given: Parameters) -> dict[str, list[PrecisionRun]]:
    """Whole runs at a small size, over the settings that the text leaves open, and with SGD."""
    size = Size.TINY if given.chosen_sizes[0] is Size.TINY else Size.SMALL
    tasks = [(1, 2)] if given.quick else list(product((1, 5), LEAK))
    changes: list[dict[str, float]] = [{}]
    changes += [{"start_scale": scale} for scale in START_SCALES[1:]]
    changes += [{"examples_per_input": n} for n in ([] if given.quick else EXAMPLES_PER_INPUT)]
    sgd, rates = (Method.SGD, Precision.SINGLE), SGD_RATES[-1:] if given.quick else SGD_RATES
    return {
        "settings": [
            given.run(size, task, arm, seed, **change)
            for change, task, arm, seed in product(
                changes, tasks, (CG64, RMS32), given.control_seeds
            )
        ],
        "unit start": [
            given.run(size, (1, 2), arm, seed, start_scale=1.0)
            for arm, seed in product((CG32, CG64), given.control_seeds)
        ],
        "sgd": [
            given.run(size, task, sgd, seed, rate=rate)
            for task, rate, seed in product(tasks, rates, given.control_seeds)
        ],
    }


def _with_decay(run: PrecisionRun, rate: float | None = None) -> PrecisionRun:
    """The run with a rate that decays over its budget, by default from the tuned one.

    The rates are tuned at 30k. Both methods move every weight by about the rate in each step, so
    for other sizes we scale it by the inverse of the layers' width.
    """
    scaled = (rate or decay.RATES[run.method]) * math.sqrt(SIZES[Size.SMALL] / SIZES[run.size])
    return replace(run, rate=float(f"{scaled:.2g}"), decay_steps=run.budget // 2)


def _decaying_rates(given: Parameters) -> dict[str, list[PrecisionRun]]:
    """RMSprop and Adam with a decaying rate on every task, and the runs that chose their rates."""
    arms = [(method, Precision.SINGLE) for method in decay.RATES]

    def runs(sizes: Sequence[Size]) -> list[PrecisionRun]:
        tasks = [(1, 2)] if given.quick else list(product(WIDTHS, LEAK))
        return [
            _with_decay(given.run(size, task, arm, seed))
            for size, task, arm in product(sizes, tasks, arms)
            for seed in given.seeds or range(decay.SEEDS if size is Size.SMALL else 1)
        ]

    tuning = [
        _with_decay(given.run(Size.SMALL, (2, d), arm, decay.TUNING_SEED), rate)
        for d, arm, rate in product(LEAK, arms, decay.TRIED_RATES)
        if not given.quick and not given.overrides
    ]
    if given.scale == "book" and not given.overrides:
        shipped = shipped_records("precision")
        return {"tuning": tuning, "decay": [r for r in runs(list(Size)[1:]) if r.key in shipped]}
    return {"tuning": tuning, "decay": runs(given.chosen_sizes)}


def _limits(given: Parameters) -> dict[str, list[PrecisionRun]]:
    """A 16-bit loss, and the hardest task with a larger budget or from other starts."""
    size = Size.TINY if given.chosen_sizes[0] is Size.TINY else Size.SMALL
    hardest = [given.run(size, (5, 4), CG64, seed) for seed in given.control_seeds]
    single = Precision.SINGLE
    starts = [replace(run, start_scale=scale) for scale in HALVED_STARTS for run in hardest]
    return {
        "starts": [
            *starts,
            *(_with_decay(replace(run, method=Method.ADAM, dtype=single)) for run in starts),
            *(replace(run, method=Method.PCG, dtype=single) for run in starts),
        ],
        "half": [
            given.run(size, (layers, 4), CG32, seed, summation=Summation.HALF)
            for layers, seed in product((5,) if given.quick else (1, 5), given.control_seeds)
        ],
        "hardest": hardest,
        "near": [replace(run, distance=NEAR_TEACHER) for run in hardest],
        "longer": [replace(run, budget=LONGER * run.budget, hessian=True) for run in hardest],
    }


def grid(given: Parameters) -> Grid:
    parts = _published(given) | _searches(given) | _small_starts(given) | _open_settings(given)
    parts |= _decaying_rates(given) | _limits(given)
    return parts | {"trials": list(dict.fromkeys(map(FirstTrial.of, parts["map"])))}

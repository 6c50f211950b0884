"""Chapter 6's grid: races on teachers and on other tasks, Adam on the teachers, and real data."""

from itertools import product
from typing import Annotated

from secondorder.runs.spec import Spec
from secondorder.studies import parameters as p
from secondorder.studies.beyond.held_out import HeldOutRun, RealData
from secondorder.studies.beyond.runs import ON_JAX, AdamRun, Race
from secondorder.studies.beyond.smooth import Smooth
from secondorder.studies.beyond.tasks import Task
from secondorder.studies.beyond.timed import SECONDS, TimedRace
from secondorder.studies.methods import Method
from secondorder.studies.study import Grid
from secondorder.studies.teachers import PUBLISHED_BUDGET, PUBLISHED_CLASSES

NETWORKS = [f"{size}{depth}" for size, depth in product(PUBLISHED_CLASSES, (1, 3, 5))]
ON_TEACHERS = (Method.SCIPY_CG, Method.PCG, Method.LBFGS, Method.CG, Method.SCIPY_LBFGS)
ON_TASKS = (Method.LBFGS, Method.PLBFGS, Method.PCG)
ON_REAL_DATA = (Method.PCG, Method.PLBFGS, Method.LBFGS, Method.CG)
# The entrants that take longest run on one problem of each kind. Levenberg-Marquardt solves a
# system with a row for each weight, so it suits the smallest networks only.
FURTHER_ENTRANTS = {
    "B3": (Method.PLBFGS, Method.OPTAX_LBFGS, Method.KFAC),
    Task.RESIDUAL: (Method.KFAC,),
    Task.PINN: (Method.LEVENBERG_MARQUARDT,),
    Task.SURFACE: (Method.LEVENBERG_MARQUARDT,),
}
ADAM_RATES = (0.003, 0.01, 0.03)
MINIBATCH_RATES = (0.001, 0.003, 0.01)
DECAYS = {RealData.DIGITS: (0.0, 1e-4), RealData.DIABETES: (0.0, 1e-2)}


class Parameters(p.Parameters):
    sizes: p.Several[Annotated[str, p.one_of(*NETWORKS)]] | None = None
    seeds: p.Seeds | None = None
    budget: p.Whole | None = p.at_least(20)


def _held_out(dataset: RealData, seed: int, passes: int, quick: bool) -> list[Spec]:
    few = 1 if quick else None
    settings = [(method, passes, None) for method in ON_REAL_DATA[:few]]
    rated = [(Method.ADAM, passes, rate) for rate in ADAM_RATES[:few]]
    rated += [(Method.MINIBATCH_ADAM, passes // 5, rate) for rate in MINIBATCH_RATES if not quick]
    return [
        HeldOutRun(dataset, method, decay, seed, budget, rate)
        for decay in DECAYS[dataset][:few]
        for method, budget, rate in [*settings, *rated]
    ]


def grid(given: Parameters) -> Grid:
    quick = given.quick
    seeds = given.seeds or range(1 if quick else 3)
    budget = given.budget or (40 if quick else PUBLISHED_BUDGET)
    larger = ["C1"] if given.scale is p.Scale.PAPER else []
    networks = given.sizes or (["A1"] if quick else ["B1", "B3", "B5", *larger])
    timed = [TimedRace(name, seed, SECONDS[name]) for seed, name in product(seeds, SECONDS)]

    def entrants(name: str, methods: tuple[Method, ...]) -> tuple[Method, ...]:
        methods += FURTHER_ENTRANTS.get(name, ())
        return tuple(method for method in methods if not (quick and method in ON_JAX))

    return {
        "races": [
            Race(network, seed, budget, entrants(network, ON_TEACHERS))
            for network in networks
            for seed in (seeds[:1] if network[0] == "C" else seeds)  # class C costs thirty times B
        ],
        "tasks": [
            Race(task, seed, budget // 2, entrants(task, ON_TASKS), whole=True)
            for task, seed in product([Task.PINN] if quick else Task, seeds)
        ],
        "timed": [TimedRace(Smooth.FRANKE, seeds[0], 1, (Method.AUTO,))] if quick else timed,
        "adam": [
            AdamRun(network, seeds[0], budget, rate)
            for network, rate in product(networks, ADAM_RATES[: 1 if quick else 3])
        ],
        "real": [
            run
            for dataset, seed in product(RealData, seeds)
            for run in _held_out(dataset, seed, max(budget // 8, 10), quick)
        ],
    }

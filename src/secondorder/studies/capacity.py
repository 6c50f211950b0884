"""Chapter 1's grid: shallow and deep students fit each other's teachers."""

from dataclasses import dataclass
from itertools import product

from secondorder.studies import parameters as p
from secondorder.studies.study import Grid
from secondorder.studies.teachers import METHODS, PUBLISHED_BUDGET, PUBLISHED_CLASSES, TeacherRun

# Depths of (student, teacher), in the order of Table 1.3.
CROSS_FITS = ((1, 3), (1, 5), (3, 1), (5, 1))
BLOCKS = ((1, 1), (3, 3), (5, 5), *CROSS_FITS)
CONTROL_SEEDS = 5


@dataclass(frozen=True)
class Parameters(p.Parameters):
    sizes: tuple[str, ...] | None = p.parameter(p.several(p.one_of(*PUBLISHED_CLASSES)))
    seeds: tuple[int, ...] | None = p.parameter(p.seed_list)
    budget: int | None = p.parameter(p.whole(1))

    @property
    def classes(self) -> list[str]:
        return sorted(self.sizes or (["A"] if self.quick else PUBLISHED_CLASSES))

    @property
    def focus(self) -> str:
        """The class of the detailed table and the controls: B as published, if it is run."""
        return "B" if "B" in self.classes else self.classes[0]

    @property
    def steps(self) -> int:
        return self.budget or (20 if self.quick else PUBLISHED_BUDGET)


def grid(given: Parameters) -> Grid:
    seeds = given.seeds or range(3 if given.quick else 15)
    few, focus = seeds[:CONTROL_SEEDS], given.focus

    def run(
        size: str, depths: tuple[object, object], method: str, seed: int, **other: str
    ) -> TeacherRun:
        student, teacher = (f"{size}{depth}" for depth in depths)
        budget = 0 if method == "none" else given.steps
        return TeacherRun(student, teacher, method, budget, seed, **other)  # type: ignore[arg-type]

    strong = ("rmsprop", "cg")
    variants = list(product(("glorot", "eq-1.4"), ("recovered", "keras")))
    return {
        "cross": [run(*c) for c in product(given.classes, CROSS_FITS, ["rmsprop"], seeds)],
        "blocks": [run(focus, *c) for c in product(BLOCKS, METHODS, seeds)],
        "scipy": [run(focus, *c) for c in product(BLOCKS, ["scipy-cg"], few)],
        "settings": [
            run(focus, (1, 1), method, seed, generator=generator, settings=settings)
            for (generator, settings), method, seed in product(variants, METHODS, few)
            if (method, settings) != ("cg", "keras")
        ],
        "wide": [run(focus, *c) for c in product([("3w", 1), ("5w", 1)], strong, seeds)],
        "closed form": [
            run(focus, (1, depth), "none", seed, start="rescaled")
            for depth, seed in product((1, 3, 5), few)
        ],
        "fair": [run("F", *c) for c in product(CROSS_FITS, strong, few)],
    }

"""Chapter 1's grid: shallow and deep students fit each other's teachers."""

from dataclasses import dataclass
from itertools import product

from secondorder.studies import parameters as p
from secondorder.studies.study import Grid
from secondorder.studies.teachers import METHODS, PUBLISHED_BUDGET, PUBLISHED_CLASSES, TeacherRun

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

    # The quick scale leaves out five-layer networks, which take longest to compile.
    deep = (3,) if given.quick else (3, 5)
    cross = [(1, depth) for depth in deep] + [(depth, 1) for depth in deep]
    blocks = [(depth, depth) for depth in (1, *deep)] + cross  # in the order of Table 1.3
    strong = ("rmsprop", "cg")
    variants = list(product(("glorot", "eq-1.4"), ("recovered", "keras")))
    return {
        "cross": [run(*c) for c in product(given.classes, cross, ["rmsprop"], seeds)],
        "blocks": [run(focus, *c) for c in product(blocks, METHODS, seeds)],
        "scipy": [run(focus, *c) for c in product(blocks, ["scipy-cg"], few)],
        "settings": [
            run(focus, (1, 1), method, seed, generator=generator, settings=settings)
            for (generator, settings), method, seed in product(variants, METHODS, few)
            if (method, settings) != ("cg", "keras")
        ],
        "wide": [run(focus, *c) for c in product([(f"{d}w", 1) for d in deep], strong, seeds)],
        "closed form": [
            run(focus, (1, depth), "none", seed, start="rescaled")
            for depth, seed in product((1, *deep), few)
        ],
        "fair": [run("F", *c) for c in product(cross, strong, few)],
    }

"""Chapter 5's grid: residual convolutions in sequence, against the same ones in parallel.

Every run has the published size unless a parameter reduces it. The book scale shows those that are
shipped, and the paper scale asks for all of them.
"""

from itertools import product
from typing import Annotated, Any

from pydantic import Field

from secondorder.models.residual import SIDE, Layout, ResidualActivation
from secondorder.studies import parameters as p
from secondorder.studies.images import Dataset, ImageParameters
from secondorder.studies.shallow.runs import ResidualRun
from secondorder.studies.study import shipped_records

Fields = dict[str, Any]

POWERS = (1, 2, 4, 8, 16, 32)
RATE = 1e-4  # that of the figures
EXAMPLES = {"mnist": 60_000, "cifar10": 50_000}
PUBLISHED: Fields = {"test_examples": 10_000, "batch": 512, "epochs": 100}
USUAL: Fields = {"filters": 1, "kernel": 16, "activation": "relu", "rate": RATE}
# What Table 5.2 varies, beside the layout and the data set.
TABLE: dict[str, tuple[Any, ...]] = {
    "depth": POWERS,
    "filters": POWERS,
    "kernel": (1, 2, 4, 6, 8, 16),
    "activation": tuple(activation.value for activation in ResidualActivation),
    "rate": (1e-2, 1e-3, 1e-4, 1e-5),
}
FIGURES: dict[str, list[Fields]] = {
    "depth": [{"depth": depth} for depth in POWERS],
    "filters": [{"depth": 16, "filters": filters} for filters in POWERS],
    "ratio": [{"depth": depth, "filters": 32 // depth} for depth in POWERS],
}
PARTS = (*FIGURES, "table", "between", "cg")  # Figures 5.3 to 5.5, Table 5.2, and two of our own
# A gradient of CG costs a whole epoch, so that comparison has few images.
_AGAINST_CG: Fields = {"examples": 4000, "test_examples": 4000, "batch": 125, "rate": 1e-3}
# On a blank background ReLU starts on its kink, where processors would round differently.
_QUICK: Fields = {"examples": 500, "test_examples": 125, "batch": 125, "epochs": 2}
_QUICK |= {"depth": 2, "filters": 1, "activation": "sigmoid", "rate": 1e-3}


class Parameters(ImageParameters):
    VARIATIONS = ("kernel", "activation", "rate")

    datasets: p.Several[Annotated[str, p.one_of(*EXAMPLES, "digits")]] | None = None
    parts: p.Several[Annotated[str, p.one_of(*PARTS)]] | None = None
    examples: p.Whole | None = None
    kernel: Annotated[p.Whole, Field(le=SIDE)] | None = None
    activation: Annotated[str, p.one_of(*ResidualActivation)] | None = None
    rate: p.Positive | None = None

    def model_post_init(self, _: object) -> None:
        if "digits" in (self.datasets or ()) and not self.quick:
            raise ValueError("The 5,000 bundled digits serve the quick scale only.")
        if self.variation and "table" in (self.parts or ()):
            raise ValueError("The table varies kernel, activation and rate itself. Leave it out.")
        for dataset in self.datasets or EXAMPLES:
            if (self.examples or 0) > (most := EXAMPLES.get(dataset, 3750)):
                raise ValueError(f"examples can be at most {most:,} on {dataset}.")

    @property
    def chosen_parts(self) -> tuple[str, ...]:
        if self.parts:
            return self.parts
        if self.variation or (self.scale == "book" and not self.as_shipped):
            return tuple(FIGURES)
        return (*FIGURES, "table") if self.scale == "paper" else PARTS


def _variants(part: str, quick: bool) -> list[Fields]:
    """How each of a part's runs differs from the usual settings."""
    if part == "between":
        couplings = (1.0,) if quick else (0.25, 0.5, 0.75, 1.0)
        stacks: list[Fields] = [
            {"layout": Layout.SEQUENTIAL, "coupling": value} for value in couplings
        ]
        return [{"depth": 16, **own} for own in [{"layout": Layout.PARALLEL}, *stacks]]
    if part == "cg":
        networks = [_AGAINST_CG | {"depth": 4, "method": name} for name in ("rmsprop", "cg")]
    elif quick:
        networks = [{}]
    elif part == "table":
        networks = [dict(zip(TABLE, values, strict=True)) for values in product(*TABLE.values())]
    else:
        networks = FIGURES[part]
    return [network | {"layout": layout} for network, layout in product(networks, Layout)]


def _run(given: Parameters, dataset: str, variant: Fields, seed: int) -> ResidualRun:
    settings: Fields = USUAL | PUBLISHED | {"examples": EXAMPLES.get(dataset)} | variant
    for changes in (_QUICK if given.quick else {}, given.reducing, given.variation):
        settings.update(changes)
    if settings.get("method") == "cg":
        settings["rate"] = None
    return ResidualRun(**settings, dataset=Dataset(dataset), seed=seed)


def grid(given: Parameters) -> dict[str, list[ResidualRun]]:
    found: dict[str, list[ResidualRun]] = {part: [] for part in PARTS}
    datasets = given.datasets or (["digits"] if given.quick else list(EXAMPLES))
    shipped = shipped_records("shallow") if given.as_shipped else None
    for part in given.chosen_parts:
        seeds = given.seeds or range(1 if shipped is None else 3)
        runs = (_run(given, *c) for c in product(datasets, _variants(part, given.quick), seeds))
        found[part] = [run for run in runs if shipped is None or run.key in shipped]
    return found

"""Chapter 5's grid: residual convolutions in sequence, against the same ones in parallel.

A panel is one figure or table on one data set. At the book scale it has every size and seed whose
long runs are all shipped, and it falls back on the short runs where there are none. The table's
runs at the rate of the figures are enough for a panel, since the text also names that rate for it.
"""

from collections.abc import Iterable, Iterator, Set
from itertools import product
from typing import Annotated

from pydantic import Field

from secondorder.models.residual import SIDE, Layout
from secondorder.studies import parameters as p
from secondorder.studies.images import LONG_SEEDS, ImageParameters, shipped_keys
from secondorder.studies.shallow import sizes
from secondorder.studies.shallow.runs import ResidualRun
from secondorder.studies.shallow.sizes import FACTORS, FIGURES, Settings, Size

DATASETS = ("mnist", "cifar10")
PARTS = (*FIGURES, "table", "cg", "rates", "between")  # the last three are our own
SHORT: dict[str, Settings] = {
    "book": {"examples": 16_000, "test_examples": 4000, "batch": 125, "epochs": 3, "rate": 1e-3},
    # A smaller kernel often sees only blank pixels. Its ReLU then starts exactly on the kink, and
    # rounding makes the outputs that the notebook stores differ between processors.
    "quick": {"examples": 500, "test_examples": 125, "batch": 125, "epochs": 2, "rate": 1e-3}
    | {"kernel": SIDE},
}


class Parameters(ImageParameters):
    VARIATIONS = ("kernel", "activation", "rate")

    datasets: p.Several[Annotated[str, p.one_of(*DATASETS, "digits")]] | None = None
    parts: p.Several[Annotated[str, p.one_of(*PARTS)]] | None = None
    size: Annotated[Size, p.one_of(*Size)] | None = None
    kernel: Annotated[p.Whole, Field(le=SIDE)] | None = None  # before any scaling
    activation: Annotated[str, p.one_of(*sizes.ACTIVATIONS)] | None = None
    rate: p.Positive | None = None

    def model_post_init(self, _: object) -> None:
        if "digits" in (self.datasets or ()) and not self.quick:
            raise ValueError("The 5,000 bundled digits serve the quick scale only.")
        if self.size and self.scale != "book":
            raise ValueError(f"size needs the book scale, but the scale is {self.scale}.")
        if self.variation and "table" in (self.parts or ()):
            raise ValueError("The table varies kernel, activation and rate itself. Leave it out.")
        if "rates" in (self.parts or ()) and (self.rate or self.size not in FACTORS):
            raise ValueError(
                "The part rates needs the size quarter, half or published, and sets rate itself."
            )
        if self.size in FACTORS:
            if "cg" in (self.parts or ()):
                raise ValueError("The part cg has one size only. Leave out either cg or size.")
            if (self.kernel or 0) % (factor := FACTORS[self.size]):
                raise ValueError(f"At size {self.size}, kernel must be a multiple of {factor}.")

    def chosen(self) -> list[tuple[str, str]]:
        published_only = self.scale == "paper" or self.size in FACTORS
        usual = FIGURES if self.variation else PARTS[:4] if published_only else PARTS[:6]
        datasets = self.datasets or (["digits"] if self.quick else DATASETS)
        return list(product(self.parts or usual, datasets))


def _short_variants(part: str, scale: str) -> list[Settings]:
    """How each of a part's runs differs from a network with one ReLU filter."""
    if part == "cg":
        small = {"depth": 4, "examples": 4000, "epochs": 100, "batch": 125}
        common = {"depth": 2} if scale == "quick" else small
        return [common, common | {"method": "cg"}]
    if scale == "quick":  # every network costs a compilation, so the parts share three
        shapes = {"depth": [(1, 1), (2, 1)], "filters": [(2, 1)], "ratio": [(2, 1)]}
        return [{"depth": c, "filters": f} for c, f in shapes.get(part, [(1, 1), (2, 1)])]
    if part == "table":
        return sizes.latin_square()
    epochs = {"depth": 6, "filters": 2, "ratio": 3}[part]
    return [shape | {"epochs": epochs} for shape in FIGURES[part]]


def _panel(
    given: Parameters, part: str, dataset: str, size: Size, seeds: Iterable[int]
) -> Iterator[ResidualRun]:
    if size is Size.SHORT:
        base, factor = SHORT[given.scale], 1
    else:
        base = sizes.PUBLISHED | {"examples": sizes.PUBLISHED_EXAMPLES[dataset]}
        factor = FACTORS[size]
    if part == "between":
        for coupling, seed in product((0.25, 0.5, 0.75, 1.0), seeds):
            fixed = sizes.FIGURE_DEFAULTS | base | {"dataset": dataset, "depth": 16}
            yield ResidualRun(**fixed, layout=Layout.SEQUENTIAL, coupling=coupling, seed=seed)
        return
    if part == "rates":
        variants = sizes.rate_controls(size)
    elif size is Size.SHORT or part == "cg":
        variants = _short_variants(part, given.scale)
    elif part == "table":
        whole = given.scale == "paper"
        variants = sizes.whole_table() if whole else sizes.table_sample(dataset, factor)
    else:
        variants = FIGURES[part]
    for variant, layout, seed in product(variants, Layout, seeds):
        settings: Settings = sizes.FIGURE_DEFAULTS | base | variant | given.reducing
        settings |= given.variation
        settings = sizes.scaled(settings | {"dataset": dataset}, factor)
        if settings.get("method") == "cg":
            settings["rate"] = None
        yield ResidualRun(**settings, layout=layout, seed=seed)


def _shipped_panels(
    given: Parameters, part: str, dataset: str, shipped: Set[str]
) -> list[ResidualRun]:
    found = []
    for size, seed in product(FACTORS, LONG_SEEDS):
        runs = list(_panel(given, part, dataset, size, [seed]))
        usual = [run for run in runs if run.rate == sizes.PUBLISHED["rate"]]
        found += next((g for g in (runs, usual) if all(run.key in shipped for run in g)), [])
    return found


def grid(given: Parameters) -> dict[str, list[ResidualRun]]:
    found: dict[str, list[ResidualRun]] = {part: [] for part in PARTS}
    size = given.size or (Size.PUBLISHED if given.scale == "paper" else Size.SHORT)
    shipped = shipped_keys("shallow") if given.as_shipped and not given.size else frozenset()
    for part, dataset in given.chosen():
        repeated = (given.scale, size) == ("book", Size.SHORT) and part in ("depth", "cg")
        seeds = given.seeds or range(3 if repeated else 1)
        long = _shipped_panels(given, part, dataset, shipped) if shipped and part != "cg" else []
        found[part] += long or _panel(given, part, dataset, size, seeds)
    return found

"""Chapter 3's grid: attention heads against encoders.

At the book scale, a data set has its runs of 100 epochs once they are all shipped on one seed, and
its short runs until then. The long runs on birds come in two widths: a narrow one, which has the
published values of Q, and in the part ``wider`` that of the short runs. The part ``older`` repeats
the long runs that claims 3.c and 3.d compare, from the starting weights of an older Keras.
"""

from collections.abc import Set
from itertools import product
from typing import Annotated, Any

from pydantic import Field

from secondorder.data import layouts
from secondorder.studies import parameters as p
from secondorder.studies.attention.runs import TransformerRun
from secondorder.studies.images import LONG_SEEDS, Dataset, ImageParameters, shipped_keys
from secondorder.studies.study import Grid

# Training and test images, classes; image side, patch side, width; batch, epochs; largest h and t.
_COLUMNS = ("examples", "test_examples", "classes", "side", "patch", "width", "batch", "epochs")
PUBLISHED = {
    "mnist": (60_000, 10_000, 10, 32, 2, 64, 256, 100, 8),
    "cifar100": (50_000, 10_000, 100, 64, 8, 128, 256, 100, 32),
    "cub200": (5994, 5794, 200, 128, 8, 32, 256, 100, 8),
    "places365": (1_803_460, 36_500, 365, 128, 16, 32, 256, 100, 32),
    "imagenet": (1_281_167, 50_000, 1000, 128, 16, 64, 256, 100, 8),
}
REDUCED = {
    "mnist": (12_000, 2000, 10, 28, 7, 32, 125, 50, 8),
    "cifar100": (10_000, 2000, 100, 32, 8, 48, 125, 15, 32),
    "cub50": (1500, 1389, 50, 24, 4, 24, 50, 60, 8),
    "digits": (500, 125, 10, 14, 7, 8, 125, 2, 2),
}
VALID = {"quick": ["digits"], "book": ["mnist", "cifar100", "cub50"], "paper": list(PUBLISHED)}
FIXED = 4  # each cross-section holds the other number at this
COMPARED = ((FIXED, 1), (1, FIXED))  # the heads and encoders that claims 3.c and 3.d exchange
EPOCHS = 100  # as published
BIRDS = "cub50"
NARROW = 8  # the birds have a sixteenth of the published constraints, so a quarter of the width
WIDEST = 1024
_REPEATED = "book", "mnist"  # the short runs that have three seeds


class Parameters(ImageParameters):
    VARIATIONS = ("width", "patch", "rate")

    datasets: p.Several[Annotated[str, p.one_of(*PUBLISHED | REDUCED)]] | None = None
    pictures: p.Folder | None = None
    size: Annotated[str, p.one_of("short", "long")] | None = None
    width: Annotated[p.Whole, Field(le=WIDEST)] | None = None
    patch: p.Whole | None = None
    rate: p.Positive | None = None

    def model_post_init(self, _: object) -> None:
        if self.size and self.scale != "book":
            raise ValueError(f"size needs the book scale, but the scale is {self.scale}.")
        if set(self.datasets or ()) - set(VALID[self.scale]):
            names = ", ".join(VALID[self.scale])
            raise ValueError(f"At the {self.scale} scale, datasets can be: {names}.")


def settings(row: tuple[int, ...]) -> dict[str, Any]:
    return dict(zip(_COLUMNS, row, strict=False))


def published_run(dataset: str, heads: int, encoders: int) -> TransformerRun:
    sizes = settings(PUBLISHED[dataset])
    return TransformerRun(dataset=Dataset(dataset), heads=heads, encoders=encoders, seed=0, **sizes)


def _networks(
    given: Parameters, dataset: str, row: tuple[int, ...], **own: Any
) -> list[TransformerRun]:
    powers = [2**i for i in range(row[-1].bit_length())]
    fixed, long = 1 if given.quick else FIXED, given.size == "long"
    shapes = [s for s in product(powers, powers) if fixed in s or given.scale == "paper"]
    sizes = settings(row)
    if long:
        sizes |= {"epochs": EPOCHS} | ({"width": NARROW} if dataset == BIRDS else {})
    sizes |= own | given.reducing | given.variation
    if (side := sizes["side"]) % sizes["patch"]:
        valid = ", ".join(str(patch) for patch in range(1, side + 1) if side % patch == 0)
        raise p.ParameterError(
            f"patch must divide the side of the {dataset} images, {side}. Valid values: {valid}."
        )
    runs = []
    for heads, encoders in shapes:
        repeated = (heads, encoders) in COMPARED if long else (given.scale, dataset) == _REPEATED
        runs += [
            TransformerRun(
                dataset=Dataset(dataset), heads=heads, encoders=encoders, seed=seed, **sizes
            )
            for seed in given.seeds or (LONG_SEEDS if repeated else [0])
        ]
    return runs


def _shipped_long_runs(
    given: Parameters, dataset: str, shipped: Set[str], **own: Any
) -> list[TransformerRun]:
    """Each seed's long runs, if all of them are shipped. The other seeds need the first."""
    runs = _networks(given.model_copy(update={"size": "long"}), dataset, REDUCED[dataset], **own)
    incomplete = {run.seed for run in runs if run.key not in shipped}
    return [] if 0 in incomplete else [run for run in runs if run.seed not in incomplete]


def _wider(given: Parameters, shipped: Set[str]) -> list[TransformerRun]:
    width = settings(REDUCED[BIRDS])["width"]
    if given.size == "long" and not given.variation:
        return _networks(given, BIRDS, REDUCED[BIRDS], width=width)
    return _shipped_long_runs(given, BIRDS, shipped, width=width) if shipped else []


def _older(given: Parameters, dataset: str, shipped: Set[str]) -> list[TransformerRun]:
    if given.scale != "book" or given.variation:
        return []
    long = given.model_copy(update={"size": "long"})
    runs = _networks(long, dataset, REDUCED[dataset], start="older")
    runs = [run for run in runs if (run.heads, run.encoders) in COMPARED]
    return runs if given.size == "long" or all(run.key in shipped for run in runs) else []


def grid(given: Parameters) -> Grid:
    sizes = PUBLISHED if given.scale == "paper" else REDUCED
    shipped = shipped_keys("attention") if given.as_shipped and not given.size else frozenset()
    networks: list[TransformerRun] = []
    datasets = given.datasets or ([] if given.pictures else VALID[given.scale])
    for name in datasets:
        long = _shipped_long_runs(given, name, shipped) if shipped else []
        networks += long or _networks(given, name, sizes[name])
    if given.pictures:  # the reader's pictures get the sizes of the birds, or the quick ones
        index = layouts.own_folder(given.pictures)
        like = {"quick": "digits", "book": "cub50", "paper": "cub200"}[given.scale]
        networks += _networks(
            given,
            "own",
            sizes[like],
            examples=len(index.train),
            test_examples=len(index.test),
            classes=index.classes,
            fingerprint=index.fingerprint(contents=True),
            folder=given.pictures,
        )
    return {
        "networks": networks,
        "wider": _wider(given, shipped) if BIRDS in datasets else [],
        "older": [run for name in datasets for run in _older(given, name, shipped)],
    }

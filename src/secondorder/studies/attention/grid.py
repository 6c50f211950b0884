"""Chapter 3's grid: attention heads against encoders.

The text leaves the readout, the dropout and the kind of weight decay open. The paper scale has the
revised settings, which come near the published losses. The other scales train smaller networks on
subsets, by default with plain settings: the mean of the tokens, no dropout and Keras 3's decay.

The book scale also shows the controls that are shipped. The part ``wider`` has wider networks for
the birds, and ``older`` starts from the weights of Keras 2.9. The parts ``revised`` and
``revised, wider`` have the revised settings. So does ``published``, which holds the two compared
networks on CIFAR-100 at the published size.
"""

from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from secondorder.data import layouts
from secondorder.report.stats import LEAST_SEEDS
from secondorder.studies import parameters as p
from secondorder.studies.attention.runs import TransformerRun
from secondorder.studies.images import Dataset, ImageParameters
from secondorder.studies.study import Grid, shipped_records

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
    "mnist": (12_000, 2000, 10, 28, 7, 32, 125, 100, 8),
    "cifar100": (10_000, 2000, 100, 32, 8, 48, 125, 100, 32),
    # These birds have a sixteenth of the published constraints, so a quarter of the width.
    "cub50": (1500, 1389, 50, 24, 4, 8, 50, 100, 8),
    "digits": (500, 125, 10, 14, 7, 8, 125, 2, 2),
}
VALID = {"quick": ["digits"], "book": ["mnist", "cifar100", "cub50"], "paper": list(PUBLISHED)}
CONTROLS = ("wider", "older", "revised", "revised, wider", "published")
FIXED = 4  # each cross-section holds the other number at this
COMPARED = ((FIXED, 1), (1, FIXED))  # the heads and encoders that claims 3.c and 3.d exchange
EPOCHS = 100  # as published
WIDER = 24  # the width for the control on birds, and for a reader's own pictures
WIDEST = 1024
# The decay is what 0.0001 meant in TensorFlow Addons, which did not multiply it by the rate.
REVISED: dict[str, Any] = {"class_token": True, "dropout": 0.1, "weight_decay": 0.1}


class Parameters(ImageParameters):
    VARIATIONS = ("width", "patch", "rate", "class_token", "dropout", "weight_decay")

    datasets: p.Several[Annotated[str, p.one_of(*PUBLISHED | REDUCED)]] | None = None
    pictures: p.Folder | None = None
    width: Annotated[p.Whole, Field(le=WIDEST)] | None = None
    patch: p.Whole | None = None
    rate: p.Positive | None = None
    class_token: bool | None = None
    dropout: Annotated[float, Field(ge=0, lt=1)] | None = None
    weight_decay: p.Positive | None = None

    def model_post_init(self, _: object) -> None:
        if set(self.datasets or ()) - set(VALID[self.scale]):
            names = ", ".join(VALID[self.scale])
            raise ValueError(f"At the {self.scale} scale, datasets can be: {names}.")


def settings(row: tuple[int, ...]) -> dict[str, Any]:
    return dict(zip(_COLUMNS, row, strict=False))


def published_run(dataset: str, heads: int, encoders: int) -> TransformerRun:
    sizes = settings(PUBLISHED[dataset]) | REVISED
    return TransformerRun(dataset=Dataset(dataset), heads=heads, encoders=encoders, seed=0, **sizes)


def _networks(
    given: Parameters, dataset: str, row: tuple[int, ...], **own: Any
) -> list[TransformerRun]:
    powers = [2**i for i in range(row[-1].bit_length())]
    fixed = 1 if given.quick else FIXED
    shapes = [s for s in product(powers, powers) if fixed in s or given.scale == "paper"]
    sizes = settings(row) | (REVISED if given.scale == "paper" else {})
    sizes |= own | given.reducing | given.variation
    if (side := sizes["side"]) % sizes["patch"]:
        valid = ", ".join(str(patch) for patch in range(1, side + 1) if side % patch == 0)
        raise p.ParameterError(
            f"patch must divide the side of the {dataset} images, {side}. Valid values: {valid}."
        )
    return [
        TransformerRun(dataset=Dataset(dataset), heads=h, encoders=t, seed=seed, **sizes)
        for h, t in shapes
        for seed in given.seeds or (range(8) if given.as_shipped and (h, t) in COMPARED else [0])
    ]


def _own(given: Parameters, folder: Path) -> list[TransformerRun]:
    """A reader's pictures get the sizes of the birds, or the quick ones."""
    index = layouts.own_folder(folder)
    row = {"quick": REDUCED["digits"], "book": REDUCED["cub50"], "paper": PUBLISHED["cub200"]}
    runs = _networks(
        given,
        "own",
        row[given.scale],
        examples=len(index.train),
        test_examples=len(index.test),
        classes=index.classes,
        fingerprint=index.fingerprint(contents=True),
        folder=folder,
        **({"width": WIDER} if given.scale == "book" else {}),
    )
    return [run for run in runs if given.seeds or run.seed < LEAST_SEEDS]


def grid(given: Parameters) -> Grid:
    sizes = PUBLISHED if given.scale == "paper" else REDUCED
    datasets = given.datasets or ([] if given.pictures else VALID[given.scale])
    networks = [run for name in datasets for run in _networks(given, name, sizes[name])]
    parts: dict[str, list[TransformerRun]] = {"networks": networks, **{n: [] for n in CONTROLS}}
    if given.as_shipped:
        parts["wider"] = [replace(run, width=WIDER) for run in networks if run.dataset == "cub50"]
        parts["older"] = [replace(run, start="older") for run in networks]
        parts["revised"] = [replace(run, **REVISED) for run in networks]
        parts["revised, wider"] = [replace(run, **REVISED) for run in parts["wider"]]
        if "cifar100" in datasets:
            parts["published"] = [published_run("cifar100", *shape) for shape in COMPARED]
        shipped = shipped_records("attention")
        parts = {name: [run for run in runs if run.key in shipped] for name, runs in parts.items()}
    if given.pictures:
        parts["networks"] += _own(given, given.pictures)
    return parts

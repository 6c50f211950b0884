"""Find and label the pictures of the large data sets, as archives or unpacked, and of folders."""

import functools
import hashlib
import io
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from secondorder.data.downloads import DataError
from secondorder.data.members import Member, members

Labelled = list[tuple[Member, int]]
_PICTURES = (
    ".jpg",
    ".jpeg",
    ".jfif",
    ".png",
    ".bmp",
    ".gif",
    ".tif",
    ".tiff",
    ".webp",
    ".ppm",
    ".pgm",
)


@dataclass(frozen=True)
class Index:
    train: Labelled
    test: Labelled
    classes: int

    def fingerprint(self, contents: bool) -> str:
        digest = hashlib.sha256()
        for split in (self.train, self.test):
            digest.update(b"split")
            for member, label in split:
                digest.update(f"{label} {member.size} ".encode())
                digest.update(member.read() if contents else b"")
        return digest.hexdigest()[:16]


def _pictures(found: list[Member]) -> list[Member]:
    return [member for member in found if member.name.lower().endswith(_PICTURES)]


def _by_name(found: list[Member]) -> dict[str, Member]:
    return {PurePosixPath(member.name).name: member for member in found}


def _pairs(member: Member) -> list[list[str]]:
    return [line.split() for line in member.read().decode().splitlines() if line.strip()]


def class_folders(found: list[Member]) -> Index:
    """``train/<class>/`` and ``test/<class>/``, with any folders below those."""
    splits: dict[str, list[tuple[Member, str]]] = {"train": [], "test": []}
    for member in _pictures(found):
        split, *rest = member.name.split("/")
        if split.lower() in splits:
            if len(rest) < 2:
                raise DataError(f"{member} is in no class folder. Move it to {split}/<class>/.")
            splits[split.lower()].append((member, rest[0]))
    labels = {name: i for i, name in enumerate(sorted({name for _, name in splits["train"]}))}
    if len(labels) < 2 or not splits["test"]:
        raise DataError(
            "The folder needs pictures in train/<class>/ and test/<class>/, of at least two "
            "classes."
        )
    if unknown := sorted({name for _, name in splits["test"]} - set(labels)):
        raise DataError(f"These test classes have no training pictures: {', '.join(unknown)}.")
    train, test = ([(member, labels[name]) for member, name in split] for split in splits.values())
    return Index(train, test, len(labels))


def _cub(found: list[Member]) -> Index:
    files = _by_name(found)
    names, labels, training = (
        dict(_pairs(files[f"{name}.txt"]))
        for name in ("images", "image_class_labels", "train_test_split")
    )
    train, test = (
        [
            (files[PurePosixPath(name).name], int(labels[number]) - 1)
            for number, name in names.items()
            if training[number] == flag
        ]
        for flag in "10"
    )
    return Index(train, test, len(_pairs(files["classes.txt"])))


def _places(training: list[Member], validation: list[Member], lists: list[Member]) -> Index:
    files, flat = _by_name(lists), _by_name(validation)
    nested = {"/" + member.name.removeprefix("data_256/"): member for member in training}
    return Index(
        [(nested[name], int(y)) for name, y in _pairs(files["places365_train_standard.txt"])],
        [(flat[name], int(y)) for name, y in _pairs(files["places365_val.txt"])],
        len(_pairs(files["categories_places365.txt"])),
    )


def _imagenet(training: list[Member], validation: list[Member], devkit: list[Member]) -> Index:
    from scipy.io import loadmat

    files = _by_name(devkit)
    pictures = [(member, PurePosixPath(member.name).parent.name) for member in _pictures(training)]
    labels = {wnid: i for i, wnid in enumerate(sorted({wnid for _, wnid in pictures}))}
    synsets = loadmat(io.BytesIO(files["meta.mat"].read()), squeeze_me=True)["synsets"]
    wnids = {int(synset["ILSVRC2012_ID"]): str(synset["WNID"]) for synset in synsets}
    truth = _pairs(files["ILSVRC2012_validation_ground_truth.txt"])
    flat = {name.split(".")[0]: member for name, member in _by_name(validation).items()}
    test = [
        (flat[f"ILSVRC2012_val_{number:08}"], labels[wnids[int(line[0])]])
        for number, line in enumerate(truth, 1)
    ]
    return Index([(member, labels[wnid]) for member, wnid in pictures], test, len(labels))


@dataclass(frozen=True)
class Layout:
    read: Callable[..., Index]
    parts: tuple[tuple[str, str], ...]  # each as an archive, and as the folder it unpacks to
    origin: str


LAYOUTS = {
    "cub200": Layout(
        _cub,
        (("CUB_200_2011.tgz", "CUB_200_2011"),),
        "https://data.caltech.edu/records/65de6-vp158",
    ),
    "cub50": Layout(
        class_folders,
        (("cub200_first50_subset.tar.gz", "cub200_first50_subset"),),
        "the first 50 species of CUB-200-2011, prepared as the manual's data page says",
    ),
    "places365": Layout(
        _places,
        (
            ("train_256_places365standard.tar", "data_256"),
            ("val_256.tar", "val_256"),
            ("filelist_places365-standard.tar", "filelist_places365-standard"),
        ),
        "http://data.csail.mit.edu/places/places365/",
    ),
    "imagenet": Layout(
        _imagenet,
        (
            ("ILSVRC2012_img_train.tar", "ILSVRC2012_img_train"),
            ("ILSVRC2012_img_val.tar", "ILSVRC2012_img_val"),
            ("ILSVRC2012_devkit_t12.tar.gz", "ILSVRC2012_devkit_t12"),
        ),
        "https://image-net.org, after registering",
    ),
}


def locate(name: str, data_dir: Path | None) -> list[Path]:
    layout, paths = LAYOUTS[name], []
    for archive, folder in layout.parts:
        found = [data_dir / n for n in (folder, archive) if data_dir and (data_dir / n).exists()]
        if not found:
            raise DataError(
                f"{name} needs {archive}, or its contents as {folder}/, in "
                f"{data_dir or 'a folder that you pass as --data'}. Source: {layout.origin}."
            )
        paths.append(found[0])
    return paths


@functools.lru_cache(maxsize=1)
def index(name: str, data_dir: Path | None) -> Index:
    paths = locate(name, data_dir)
    try:
        return LAYOUTS[name].read(*map(members, paths))
    except KeyError as error:
        raise DataError(
            f"The copy of {name} in {data_dir} lacks {error}. Source: {LAYOUTS[name].origin}."
        ) from None


def own_folder(path: Path) -> Index:
    if not path.is_dir():
        raise DataError(f"{path} is not a folder of train/<class>/ and test/<class>/ pictures.")
    return class_folders(members(path))

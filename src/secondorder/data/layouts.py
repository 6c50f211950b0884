"""Find and label the pictures of the large data sets, as archives or unpacked, and of folders."""

import functools
import hashlib
import io
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from secondorder.data.downloads import DataError
from secondorder.data.members import Member, members

Labelled = list[tuple[Member, int]]
_PICTURE = re.compile(r"\.(jpe?g|jfif|png|bmp|gif|tiff?|webp|ppm|pgm)$", re.IGNORECASE)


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
    return [member for member in found if _PICTURE.search(member.name)]


def _by_name(found: list[Member]) -> dict[str, Member]:
    return {PurePosixPath(member.name).name: member for member in found}


def _pairs(member: Member) -> list[list[str]]:
    return [line.split() for line in member.read().decode().splitlines() if line.strip()]


def class_folders(found: list[Member]) -> Index:
    """``train/<class>/`` and ``test/<class>/``, with any folders below those."""
    splits: dict[str, list[tuple[Member, str]]] = {"train": [], "test": []}
    pictures = _pictures(found)
    tops = {member.name.split("/")[0].lower() for member in pictures}
    wrapped = len(tops) == 1 and tops.isdisjoint(splits)  # as in the archive of a whole folder
    for member in pictures:
        split, *rest = (member.name.split("/", 1)[-1] if wrapped else member.name).split("/")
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


def _cub50(found: list[Member]) -> Index:
    """The first 50 species, from a folder of their own or from the official set."""
    if "train_test_split.txt" not in _by_name(found):
        return class_folders(found)
    whole = _cub(found)
    train, test = (sorted(p for p in split if p[1] < 50) for split in (whole.train, whole.test))
    return Index(train, test, min(whole.classes, 50))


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
    # Unpacking the training archive once leaves an archive for each class.
    packed = [m for m in training if re.fullmatch(r"n\d+\.tar", PurePosixPath(m.name).name)]
    inner = [member for archive in packed for member in members(archive.source / archive.name)]
    named = sorted(_by_name(_pictures(inner + training)).items())
    pictures = [(member, name.split("_")[0]) for name, member in named]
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
class FileLayout:
    read: Callable[..., Index]
    # For each part: its archive, the folder that this unpacks to, and other names that it goes by.
    # A pattern stands for the files that unpacking drops straight into the data folder.
    parts: tuple[tuple[str, ...], ...]
    origin: str


_CUB = ("CUB_200_2011.tgz", "CUB_200_2011")
_CUB_ORIGIN = "https://data.caltech.edu/records/65de6-vp158"
_SUBSET = "cub200_first50_subset"
LAYOUTS = {
    "cub200": FileLayout(_cub, (_CUB,), _CUB_ORIGIN),
    "cub50": FileLayout(
        _cub50,
        ((f"{_SUBSET}.tar.gz", _SUBSET, f"{_SUBSET}.tgz", f"{_SUBSET}.tar", *_CUB[::-1]),),
        f"the official {_CUB[0]} serves as well, from {_CUB_ORIGIN}",
    ),
    "places365": FileLayout(
        _places,
        (
            ("train_256_places365standard.tar", "data_256", "data_256_standard"),
            ("val_256.tar", "val_256"),
            ("filelist_places365-standard.tar", "filelist_places365-standard", "*places365*.txt"),
        ),
        "http://data.csail.mit.edu/places/places365/",
    ),
    "imagenet": FileLayout(
        _imagenet,
        (
            ("ILSVRC2012_img_train.tar", "ILSVRC2012_img_train", "n[0-9]*.tar", "train"),
            ("ILSVRC2012_img_val.tar", "ILSVRC2012_img_val", "ILSVRC2012_val_*.JPEG", "val"),
            ("ILSVRC2012_devkit_t12.tar.gz", "ILSVRC2012_devkit_t12"),
        ),
        "https://image-net.org, after registering",
    ),
}


def locate(name: str, data_dir: Path | None) -> list[list[Path]]:
    """The paths that hold each part of a data set."""
    layout, parts = LAYOUTS[name], []
    for archive, folder, *others in layout.parts:
        found = (sorted(data_dir.glob(n)) for n in (folder, archive, *others) if data_dir)
        if not (paths := next(filter(None, found), None)):
            raise DataError(
                f"{name} needs {archive}, or its contents as {folder}/, in "
                f"{data_dir or 'a folder that you pass as --data'}. Source: {layout.origin}."
            )
        parts.append(paths)
    return parts


@functools.lru_cache(maxsize=1)
def index(name: str, data_dir: Path | None) -> Index:
    parts = ([m for path in paths for m in members(path)] for paths in locate(name, data_dir))
    try:
        return LAYOUTS[name].read(*parts)
    except KeyError as error:
        raise DataError(
            f"The copy of {name} in {data_dir} lacks {error}. Source: {LAYOUTS[name].origin}."
        ) from None


def own_folder(path: Path) -> Index:
    if not path.is_dir():
        raise DataError(f"{path} is not a folder of train/<class>/ and test/<class>/ pictures.")
    return class_folders(members(path))

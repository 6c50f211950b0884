"""MNIST and CIFAR, which fit in memory: found, checked, and put in their canonical order."""

import hashlib
import pickle
import tarfile
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from secondorder.data import bundled
from secondorder.data.downloads import Archive, DataError, cache

Split = tuple[np.ndarray, np.ndarray]
SPLITS = ("train", "test")
_KERAS = "https://storage.googleapis.com/tensorflow/tf-keras-datasets/"
_TORONTO = "https://www.cs.toronto.edu/~kriz/"


@dataclass(frozen=True)
class SmallSet:
    shape: tuple[int, ...]
    sizes: tuple[int, int]  # of the training and test split
    # Any copy must begin, in canonical order, with this many images and labels of this SHA-256.
    prefixes: tuple[tuple[int, str], tuple[int, str]]
    archives: tuple[Archive, ...]  # the first is the one to download


SOURCES = {
    "mnist": SmallSet(
        (28, 28),
        (60_000, 10_000),
        (
            (60_000, "edc0d1098aa497be14ace79ddd5171e5a3dcf9c4d196c015389203eb3ba1f59b"),
            (10_000, "c3f9adf9c66efb572b1f9326c3a511b45910c7173b97be66ceceeeeaef6b802b"),
        ),
        (
            Archive(
                "mnist.npz",
                (_KERAS,),
                "731c5ac602752760c8e48fbffcf8c3b850d9dc2a2aedcf2cc48468fc17b673d1",
            ),
        ),
    ),
    "cifar10": SmallSet(
        (32, 32, 3),
        (50_000, 10_000),
        (
            (20_000, "522ecde845dc4016c975e1598e5d9a183157d6f764ba50b20cc83502b31a573a"),
            (4_000, "5f58460e7f0c946f0a23b9ddda14c4ce3b2830d8e2c1bb4747834b5e23458c78"),
        ),
        (
            Archive(
                "cifar-10-python.tar.gz",
                (_KERAS, _TORONTO),
                "6d958be074577803d12ecdefd02955f39262c83c16fe9348329d7fe0b5c001ce",
            ),
            Archive(
                "cifar-10-binary.tar.gz",
                (_TORONTO,),
                "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd",
            ),
        ),
    ),
    "cifar100": SmallSet(
        (32, 32, 3),
        (50_000, 10_000),
        (
            (10_000, "64e939248fae8d9b73067e4d3cf33a9256022ddb9b11e049cae8240602d093ff"),
            (2_000, "fed2501194b48dcdfe7974a56d850a321ddbf0f31bdf81708c6364717eaba199"),
        ),
        (
            Archive(
                "cifar-100-python.tar.gz",
                (_KERAS, _TORONTO),
                "85cd44d02ba6437773c5bbd22e183051d648de2e7d6b014e1ef29b855ba677a7",
            ),
            Archive(
                "cifar-100-binary.tar.gz",
                (_TORONTO,),
                "58a81ae192c23a4be8b1804d68e518ed807d710a4eb253b1f2a199162a40d8ec",
            ),
        ),
    ),
}


def copies(name: str, data_dir: Path | None) -> list[Path]:
    """The files that claim to hold a data set, in ``data_dir`` or else in the cache."""
    folder = data_dir or cache()
    names = [archive.name for archive in SOURCES[name].archives]
    names += [f"{name}.npz", *sorted(path.name for path in folder.glob(f"{name}_*.npz"))]
    return [folder / file for file in dict.fromkeys(names) if (folder / file).is_file()]


def advice(name: str, data_dir: Path | None) -> str:
    return (
        f"Put {SOURCES[name].archives[0].url}, or a Keras-style {name}.npz, in "
        f"{data_dir or 'a folder that you pass as --data'}."
    )


def _read_cifar(path: Path, name: str) -> list[Split]:
    parts: dict[str, list[Split]] = {split: [] for split in SPLITS}
    with tarfile.open(path) as archive:
        for member in archive:
            stem = Path(member.name).stem
            file = archive.extractfile(member)
            if file is None or not stem.startswith(("data_batch", "train", "test")):
                continue
            if member.name.endswith(".bin"):
                skip = 2 if name == "cifar100" else 1
                rows = np.frombuffer(file.read(), "uint8").reshape(-1, skip + 3072)
                pixels, labels = rows[:, skip:], rows[:, skip - 1]
            else:  # a pickle, which is safe because the archive's checksum has been checked
                batch = pickle.load(file, encoding="bytes")
                pixels, labels = batch[b"data"], batch.get(b"fine_labels", batch.get(b"labels"))
            images = pixels.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
            parts["test" if "test" in stem else "train"].append((images, np.array(labels)))
    columns = (zip(*batches, strict=True) for batches in parts.values())
    return [(np.concatenate(images), np.concatenate(labels)) for images, labels in columns]


def _read(path: Path, name: str) -> list[Split]:
    if path.suffix != ".npz":
        archive = next(a for a in SOURCES[name].archives if a.name == path.name)
        return _read_cifar(archive.check(path), name)
    try:
        with np.load(path) as arrays:
            return [(arrays[f"x_{s}"], arrays[f"y_{s}"].ravel()) for s in SPLITS]
    except (KeyError, ValueError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise DataError(f"{path} is not a whole Keras-style .npz file ({error}).") from None


def canonical(images: np.ndarray, labels: np.ndarray) -> Split:
    """Sorted by each image's SHA-256, so that every copy of a data set has the same prefixes."""
    keys = [(hashlib.sha256(x.tobytes()).digest(), y) for x, y in zip(images, labels, strict=True)]
    order = sorted(range(len(keys)), key=keys.__getitem__)
    return images[order], labels[order]


def fingerprint(images: np.ndarray, labels: np.ndarray) -> str:
    return hashlib.sha256(images.tobytes() + labels.astype("uint8").tobytes()).hexdigest()


def _checked(path: Path, name: str, counts: tuple[int, int]) -> list[Split]:
    source, splits = SOURCES[name], []
    for i, (images, labels) in enumerate(_read(path, name)):
        known, digest = source.prefixes[i]
        if images.dtype != "uint8" or images.shape != (len(labels), *source.shape):
            raise DataError(f"{path} does not hold {name}'s uint8 images of shape {source.shape}.")
        # Beyond the prefix with a known hash, only a complete split is sure to be canonical.
        needed = known if counts[i] <= known else source.sizes[i]
        if len(images) < needed:
            raise DataError(
                f"{path} has {len(images):,} {SPLITS[i]} images; {needed:,} are needed."
            )
        if name != "mnist":
            images, labels = canonical(images, labels)
        if fingerprint(images[:known], labels[:known]) != digest:
            raise DataError(f"The {SPLITS[i]} images or labels in {path} are not those of {name}.")
        splits.append((images[: counts[i]], labels[: counts[i]].astype("int32")))
    return splits


def load(name: str, counts: tuple[int, int], data_dir: Path | None) -> list[Split]:
    """The first ``counts`` training and test images. Without ``data_dir`` they are downloaded."""
    if name == "digits":
        images, labels = canonical(*bundled.digits())
        return [
            (images[: counts[0]], labels[: counts[0]].astype("int32")),
            (images[-counts[1] :], labels[-counts[1] :].astype("int32")),
        ]
    found = copies(name, data_dir)
    if not found and data_dir is None:
        found = [SOURCES[name].archives[0].download()]
    problems = [] if found else [f"There is no copy of {name} in {data_dir}."]
    for path in found:
        try:
            return _checked(path, name, counts)
        except DataError as error:
            problems.append(str(error))
    raise DataError(" ".join([*problems, advice(name, data_dir)]))

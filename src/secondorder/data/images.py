"""Labelled pictures of one size: small sets from memory, large ones decoded a batch at a time."""

import functools
import hashlib
import io
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from secondorder.data import layouts, small_images
from secondorder.data.downloads import DataError
from secondorder.data.members import Member

NAMES = {
    "digits": "bundled MNIST digits",
    "mnist": "MNIST",
    "cifar10": "CIFAR-10",
    "cifar100": "CIFAR-100",
    "cub200": "CUB-200-2011",
    "cub50": "CUB, first 50 species",
    "places365": "Places365",
    "imagenet": "ImageNet",
    "own": "your pictures",
}
PixelBatch = tuple[np.ndarray, np.ndarray]
MOST_BYTES = 300e6  # of decoded pixels that one split keeps in memory


def channels(name: str) -> int:
    return 1 if name in ("digits", "mnist") else 3


def fit_in_memory(count: int, side: int) -> bool:
    """Whether so many colour pictures are few enough to stay in memory."""
    return count * 3 * side**2 <= MOST_BYTES


def decode(member: Member, side: int) -> np.ndarray:
    """Any picture that Pillow reads, upright and as RGB bytes. Transparency turns white."""
    try:
        image: Image.Image = Image.open(io.BytesIO(member.read()))
        image.draft("RGB", (2 * side, 2 * side))
        image.load()
        with suppress(Exception):  # Pillow turns the pixels before it can fail on a malformed tag.
            ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith("I"):  # 16 bits a pixel, which convert() would clip
            image = Image.fromarray((np.asarray(image) >> 8).astype("uint8"))
        if image.has_transparency_data:
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA"))
        return np.asarray(image.convert("RGB").resize((side, side), Image.Resampling.BILINEAR))
    except Exception as error:  # Pillow's decoders raise errors of many types
        cause = "unknown format" if isinstance(error, Image.UnidentifiedImageError) else error
        raise DataError(
            f"Cannot read the picture {member} ({cause}). Replace or remove it."
        ) from None


@dataclass(frozen=True)
class Images:
    pictures: np.ndarray | Sequence[Member]
    labels: np.ndarray
    side: int

    def __len__(self) -> int:
        return len(self.labels)

    def _decoded(self, rows: Iterable[int]) -> np.ndarray:
        with ThreadPoolExecutor() as pool:
            return np.stack(list(pool.map(lambda row: decode(self.pictures[row], self.side), rows)))

    @functools.cached_property
    def pixels(self) -> np.ndarray | None:
        """All the pictures as bytes, decoded once, unless they are too many to keep."""
        if isinstance(self.pictures, np.ndarray):
            return self.pictures
        return self._decoded(range(len(self))) if fit_in_memory(len(self), self.side) else None

    def batches(self, size: int, rng: np.random.Generator | None = None) -> Iterator[PixelBatch]:
        """Pixels in [0, 1] with their labels. ``rng`` shuffles the whole set, not just a window."""
        order = np.arange(len(self)) if rng is None else rng.permutation(len(self))
        for rows in np.split(order, range(size, len(self), size)):
            pixels = self._decoded(rows) if self.pixels is None else self.pixels[rows]
            yield pixels.astype("float32") / 255, self.labels[rows]


@dataclass(frozen=True)
class ImageSet:
    train: Images
    test: Images
    hash: str


def streamed(index: layouts.Index, side: int) -> ImageSet:
    train, test = (
        Images([member for member, _ in split], np.array([y for _, y in split], "int32"), side)
        for split in (index.train, index.test)
    )
    return ImageSet(train, test, index.fingerprint(contents=False))


def _resized(images: np.ndarray, side: int) -> np.ndarray:
    if images.shape[1] != side:
        smooth = Image.Resampling.BILINEAR
        images = np.stack(
            [np.asarray(Image.fromarray(x).resize((side, side), smooth)) for x in images]
        )
    return images.reshape(len(images), side, side, -1)


@functools.lru_cache(maxsize=2)
def load(name: str, counts: tuple[int, int], side: int, data_dir: Path | None) -> ImageSet:
    """A named data set with exactly ``counts`` training and test images."""
    if name in layouts.LAYOUTS:
        index = layouts.index(name, data_dir)
        if (found := (len(index.train), len(index.test))) != counts:
            raise DataError(
                f"{name} has {counts[0]:,} training and {counts[1]:,} test images, but the copy in "
                f"{data_dir} has {found[0]:,} and {found[1]:,}. "
                f"Source: {layouts.LAYOUTS[name].origin}."
            )
        return streamed(index, side)
    splits = small_images.load(name, counts, data_dir)
    digest = hashlib.sha256("".join(small_images.fingerprint(*s) for s in splits).encode())
    train, test = (Images(_resized(x, side), y, side) for x, y in splits)
    return ImageSet(train, test, digest.hexdigest()[:16])


def absent(name: str, data_dir: Path | None) -> str | None:
    """What is missing for ``load`` to work without a download."""
    if name in layouts.LAYOUTS:
        try:
            layouts.locate(name, data_dir)
        except DataError as error:
            return str(error)
    elif name in small_images.SOURCES and not small_images.copies(name, data_dir):
        return f"There is no copy of {name}. {small_images.advice(name, data_dir)}"
    return None

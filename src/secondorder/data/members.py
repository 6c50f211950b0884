"""The files in a folder or tar archive, each readable on its own without unpacking the rest."""

import gzip
import hashlib
import os
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import pooch

from secondorder import paths
from secondorder.data.downloads import DataError, cache


class Member(NamedTuple):
    name: str  # relative, with slashes
    source: Path  # the folder or archive
    offset: int  # in the archive; -1 in a folder
    size: int

    def read(self) -> bytes:
        if self.offset < 0:
            return (self.source / self.name).read_bytes()
        with self.source.open("rb") as file:
            file.seek(self.offset)
            return file.read(self.size)

    def __str__(self) -> str:
        return str(self.source / self.name)


def _in_folder(root: Path) -> Iterator[Member]:
    for folder, inner, files in os.walk(root, followlinks=True):
        inner[:] = [name for name in inner if not name.startswith((".", "__MACOSX"))]
        for name in files:
            path = Path(folder, name)
            size = path.stat().st_size if path.exists() else 0  # a broken link fails when read
            yield Member(path.relative_to(root).as_posix(), root, -1, size)


def _in_tar(path: Path, file: BinaryIO, prefix: str = "") -> Iterator[Member]:
    """An inner archive, as ImageNet has one for each class, counts as a folder."""
    with tarfile.open(fileobj=file, mode="r:") as archive:
        entries = [
            (e.name.removeprefix("./"), e.offset_data, e.size) for e in archive if e.isfile()
        ]
        file.seek(archive.offset)
        if file.read(512) != bytes(512):
            raise EOFError("its end marker is missing")
    for name, offset, size in entries:
        if name.endswith(".tar"):
            file.seek(offset)
            yield from _in_tar(path, file, f"{prefix}{name.removesuffix('.tar')}/")
        else:
            yield Member(prefix + name, path, offset, size)


def _decompressed(path: Path) -> Path:
    """A copy in the cache, because gzip cannot be read from the middle."""
    status = path.stat()
    version = hashlib.sha256(f"{path}{status.st_size}{status.st_mtime_ns}".encode()).hexdigest()
    plain = cache() / f"{path.name.split('.')[0]}-{version[:12]}.tar"
    if not plain.exists():
        plain.parent.mkdir(parents=True, exist_ok=True)
        with paths.replacing(plain) as partial:
            pooch.Decompress("gzip", name=str(partial))(str(path), "download", None)
    return plain


def members(path: Path) -> list[Member]:
    """The files that are not hidden, sorted by name. A file that is no archive is its own."""
    try:
        if path.is_dir():
            found = list(_in_folder(path))
        elif path.suffix not in (".tar", ".tgz", ".gz"):
            found = [Member(path.name, path.parent, -1, path.stat().st_size)]
        else:
            plain = path if path.suffix == ".tar" else _decompressed(path)
            with plain.open("rb") as file:
                found = list(_in_tar(plain, file))
    except (tarfile.TarError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise DataError(f"{path} is cut short or damaged ({error}). Fetch it again.") from None
    return sorted(member for member in found if "/." not in f"/{member.name}")

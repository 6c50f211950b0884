"""Records on disk: one JSON line a run, appended under a lock and never rewritten."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NoReturn, TypeGuard

from filelock import FileLock

from secondorder.runs.record import FORMAT, Record

_PARTS = {"format", "key", "kind", "spec", "measurements", "curve", "provenance"}
# Editors and `cat` leave any line end, a byte order mark, or nothing at all between two records.
_CONTENT = re.compile(r"[^\s\ufeff]")
_DECODER = json.JSONDecoder()


class StoreError(RuntimeError):
    """A results file cannot be read or written."""


def _value_at(text: str, start: int) -> tuple[object, int]:
    """The JSON value that starts here and its end, which is 0 if there is no whole one."""
    try:
        return _DECODER.raw_decode(text, start)
    except ValueError:
        return None, 0


def _is_record(value: object) -> TypeGuard[Record]:
    return isinstance(value, dict) and value.keys() >= _PARTS


def _is_torn(tail: str) -> bool:
    """Whether this is what a cut-off write leaves: an open line with no whole record in it."""
    if tail[0] not in "{\0" or "\n" in tail or "\r" in tail:
        return False
    return not any(_is_record(_value_at(tail, at.start())[0]) for at in re.finditer("{", tail))


class Store:
    """One study's file. Several processes may read it and add to it at once."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.records: dict[str, Record] = {}
        self._offset = 0
        try:
            with path.open("rb") as file:
                self._catch_up(file)
        except FileNotFoundError:
            pass
        except OSError as error:
            raise StoreError(f"Cannot read {path}: {error.strerror}.") from error

    def _refuse(self, file: BinaryIO, offset: int, record: object) -> NoReturn:
        file.seek(0)
        where = f"{self.path}, line {len(file.read(offset + 1).splitlines())}"
        version = record.get("format") if isinstance(record, dict) else None
        if isinstance(version, int) and version > FORMAT:
            raise StoreError(
                f"{where} has record format {version}, and this secondorder reads up to {FORMAT}. "
                "Upgrade secondorder, or use another results folder."
            )
        raise StoreError(
            f"{where} is not a record, or holds a broken one. "
            "Delete what is broken, and its run is made again."
        )

    def _catch_up(self, file: BinaryIO) -> None:
        """Read what was added since the last look. A torn last record is left unread."""
        file.seek(self._offset)
        text, done = file.read().decode(errors="surrogateescape"), 0

        def offset(position: int) -> int:
            return self._offset + len(text[:position].encode(errors="surrogateescape"))

        while found := _CONTENT.search(text, done):
            record, end = _value_at(text, done := found.start())
            if not end and _is_torn(text[done:]):
                break
            if not _is_record(record) or record["format"] != FORMAT:
                self._refuse(file, offset(done), record)
            self.records.setdefault(record["key"], record)
            done = end
        self._offset = offset(done if found else len(text))

    @contextmanager
    def _locked(self) -> Iterator[BinaryIO]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{self.path}.lock"), self.path.open("a+b") as file:
                self._catch_up(file)
                yield file
        except OSError as error:
            raise StoreError(
                f"Cannot write to {self.path}: {error.strerror}. The runs saved so far are intact; "
                "free some space or fix the folder, then repeat the command to resume."
            ) from error

    def check_writable(self) -> None:
        with self._locked():
            pass

    def add(self, record: Record) -> None:
        """Save a record unless its key is there already."""
        with self._locked() as file:
            if record["key"] in self.records:
                return
            file.seek(max(self._offset - 1, 0))
            separator = b"" if not self._offset or file.read(1) == b"\n" else b"\n"
            # Under the lock, an unread tail can only be what a killed or failed write left.
            file.truncate(self._offset)
            line = json.dumps(record, separators=(",", ":"), allow_nan=False)
            file.write(separator + line.encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())
            self._catch_up(file)

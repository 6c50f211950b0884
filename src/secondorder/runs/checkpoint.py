"""A long run's state after its last finished epoch."""

import json
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from secondorder.paths import replacing


def save(path: Path, arrays: Sequence[np.ndarray], notes: dict[str, Any]) -> None:
    """The previous checkpoint stays until this one is whole."""
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez(file, *arrays, notes=json.dumps(notes))


def load(path: Path) -> tuple[list[np.ndarray], dict[str, Any]] | None:
    """None where there is no checkpoint or it is damaged: the run then starts again."""
    try:
        with np.load(path) as saved:
            arrays = [saved[f"arr_{i}"] for i in range(len(saved.files) - 1)]
            return arrays, json.loads(str(saved["notes"]))
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        return None

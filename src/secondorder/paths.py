"""Where the book's sources and the shipped results are, in a wheel or in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
ROOT = _PACKAGE / "_book" if (_PACKAGE / "_book").is_dir() else _PACKAGE.parents[1]
PUBLISHED = ROOT / "results" / "published"
RECORDED = ROOT / "results" / "recorded"

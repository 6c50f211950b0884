"""Names that ``front`` still imports from here."""

from secondorder.markup import fill

__all__ = ["fill"]

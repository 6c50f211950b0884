"""Names that ``front`` still imports from here."""

from secondorder.publishing.execution import title_of

__all__ = ["title_of"]

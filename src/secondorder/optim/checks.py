"""Checks of numeric settings."""

from numbers import Real


def whole(name: str, value: object, least: int = 1) -> int:
    """Return ``value`` as an int, or raise unless it is a whole number of at least ``least``."""
    if isinstance(value, bool) or not isinstance(value, Real) or not float(value).is_integer():
        raise ValueError(f"{name} must be a whole number, got {value!r}.")
    if float(value) < least:
        raise ValueError(f"{name} must be at least {least}, got {value!r}.")
    return int(float(value))


def between(name: str, value: object, low: float, high: float) -> None:
    """Raise unless ``value`` is a number strictly between ``low`` and ``high``."""
    if not isinstance(value, Real) or not low < float(value) < high:
        raise ValueError(f"{name} must lie strictly between {low} and {high}, got {value!r}.")

"""The networks that the chapters train."""

from typing import Any, TypeAlias

Tensor: TypeAlias = Any  # of whichever backend Keras runs on

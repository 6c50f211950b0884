"""Second-order training for Keras models, and the code behind the secondorder book.

The names in ``__all__`` are the public interface. Those that need TensorFlow are loaded on first
use, so importing the package does not import it.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import wrapt

from secondorder.optim.linesearch import Brent, Wolfe
from secondorder.optim.methods.cg import CG
from secondorder.optim.methods.lbfgs import LBFGS
from secondorder.optim.methods.pcg import PCG
from secondorder.optim.methods.plbfgs import PLBFGS
from secondorder.optim.methods.ssbroyden import SSBroyden
from secondorder.optim.result import Progress, Result, Stop

if TYPE_CHECKING:
    from secondorder.models.ratio import determination_ratio
    from secondorder.models.spectral import SpectralConv2D
    from secondorder.optim.api import fit, fit_residuals, minimize
    from secondorder.optim.methods.rmsprop import ClassicRMSprop
    from secondorder.optim.svd import svd_initialize

__version__ = "0.2.0"
__all__ = [
    "CG",
    "LBFGS",
    "PCG",
    "PLBFGS",
    "Brent",
    "ClassicRMSprop",
    "Progress",
    "Result",
    "SSBroyden",
    "SpectralConv2D",
    "Stop",
    "Wolfe",
    "determination_ratio",
    "fit",
    "fit_residuals",
    "minimize",
    "svd_initialize",
]

_LAZY = {
    "ClassicRMSprop": "optim.methods.rmsprop",
    "SpectralConv2D": "models.spectral",
    "determination_ratio": "models.ratio",
    "fit": "optim.api",
    "fit_residuals": "optim.api",
    "minimize": "optim.api",
    "svd_initialize": "optim.svd",
}


def _register_with_keras(keras: object) -> None:
    """Let Keras load saved models that hold our layer or our optimiser."""
    import_module("secondorder.models.spectral")
    import_module("secondorder.optim.methods.rmsprop")


# This runs now if Keras is loaded, and otherwise when somebody imports it.
wrapt.register_post_import_hook(_register_with_keras, "keras")


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'secondorder' has no attribute {name!r}")
    return getattr(import_module(f"secondorder.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__"])

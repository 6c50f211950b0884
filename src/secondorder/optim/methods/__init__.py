"""The optimisers, one file each. ``interface`` says what a method has to provide."""

from pkgutil import resolve_name

from secondorder.optim.methods.interface import Descent

# The one registry: each method's name, and the file and class that implement it. The functions'
# arguments, the chapters' parameters, the figures' colours and the contract test all read it.
_CLASSES = {
    "cg": "cg:CG",
    "pcg": "pcg:PCG",
    "lbfgs": "lbfgs:LBFGS",
    "plbfgs": "plbfgs:PLBFGS",
    "ssbroyden": "ssbroyden:SSBroyden",
}
METHODS: dict[str, Descent] = {
    name: resolve_name(f"{__name__}.{place}")() for name, place in _CLASSES.items()
}

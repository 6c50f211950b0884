"""Chapter 7 and ``secondorder compare``: shallow against deep on a reader's table.

``reading`` opens a file as a ``table``, ``features`` turns that into a problem, ``networks`` trains
on it, and ``report`` shows the result.
"""

from secondorder.compare.features import load
from secondorder.compare.grid import Parameters
from secondorder.compare.networks import BUDGET, METHODS, compare, shapes

__all__ = ["BUDGET", "METHODS", "Parameters", "compare", "load", "shapes"]

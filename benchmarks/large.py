"""The memory of a run with four million parameters in float64."""

import resource
import sys
from collections.abc import Iterator

from benchmarks.timing import at_most
from secondorder.runs.spec import Context
from secondorder.studies.precision.runs import PrecisionRun


def main() -> Iterator[bool]:
    PrecisionRun("4mio", 5, 4, "cg-brent", "float64", 0, budget=25).run(Context())
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    yield at_most("peak memory of a 4mio-5h run, GB", peak / 1e9, 4)

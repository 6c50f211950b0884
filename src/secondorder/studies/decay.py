"""The control of Chapters 1 and 4: first-order methods whose rate decays to zero along a cosine.

Each method's starting rate is the best of ``RATES`` on a seed that no table reports. The grids list
the rates that won, and a test checks those lists against the tuning runs.
"""

from collections.abc import Iterable
from typing import TypeVar

from secondorder import paths
from secondorder.runs.spec import Spec
from secondorder.runs.store import Store
from secondorder.studies.methods import Method

METHODS = (Method.RMSPROP, Method.ADAM)
RATES = (0.001, 0.003, 0.01, 0.03)
TUNING_SEED = 1000
S = TypeVar("S", bound=Spec)


def shipped(study: str, specs: Iterable[S]) -> list[S]:
    """Those of the runs that come with the package. The book shows a long run once it does."""
    records = Store(paths.RECORDED / f"{study}.jsonl").records
    return [spec for spec in specs if spec.key in records]

"""Which of Chapter 5's runs may decide a claim, and the estimates that they give."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy.stats

from secondorder.report.stats import Estimate, geometric, mean, select
from secondorder.studies.shallow.sizes import Size
from secondorder.studies.shallow.tables import by_seed, pairs

Statistic = Callable[[pd.DataFrame], pd.Series]  # from one size's runs to one value a seed


@dataclass(frozen=True)
class Panel:
    """The runs of one figure or table on one data set, as ``sized`` orders them."""

    runs: pd.DataFrame

    @property
    def size(self) -> Size:
        return Size(self.runs["size"].iloc[0])

    @property
    def deciding(self) -> pd.DataFrame:
        """The runs of the largest size."""
        return select(self.runs, size=self.size)

    def estimate(self, statistic: Statistic, by_ratio: bool = True) -> Estimate:
        """The statistic at the largest size."""
        return (geometric if by_ratio else mean)(statistic(self.deciding))


def layout_ratio(column: str, where: str = "depth > 1") -> Statistic:
    """The parallel layout's loss over the sequential one's, as a mean over the chosen pairs."""
    return lambda runs: by_seed(pairs(runs).query(where), column)


def change(column: str, start: str, end: str) -> Statistic:
    """The loss of the runs that the query ``end`` chooses, over that of ``start``."""
    return lambda runs: by_seed(runs.query(end), column) / by_seed(runs.query(start), column)


def slope(response: pd.Series, cause: pd.Series, controls: Sequence[pd.Series] = ()) -> Estimate:
    """The coefficient of ``cause`` in a linear regression, with its 95% interval."""
    design = np.column_stack([cause, *controls, np.ones(len(cause))]).astype("float64")
    coefficients, _, rank, _ = np.linalg.lstsq(design, response)
    freedom = len(design) - rank
    variance = np.sum((response - design @ coefficients) ** 2) / freedom
    error = np.sqrt(variance * np.linalg.pinv(design.T @ design)[0, 0])
    value, half = float(coefficients[0]), float(scipy.stats.t.ppf(0.975, freedom) * error)
    return Estimate(value, value - half, value + half, len(design))

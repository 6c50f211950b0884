"""Count verdicts, the dissertation's claims apart from our own."""

import pandas as pd

from secondorder.report.verdict import VERDICTS, Source

_HEADINGS = {Source.DISSERTATION: "Verdicts on the dissertation", Source.OURS: "On our own claims"}


def tally(claims: pd.DataFrame) -> str:
    """For example "Verdicts on the dissertation: holds (5), fails (1)."."""
    lists = []
    for source, heading in _HEADINGS.items():
        counts = claims["verdict"][claims["source"] == source].value_counts()
        if listed := ", ".join(f"{name} ({counts[name]})" for name in VERDICTS if name in counts):
            lists.append(f"{heading}: {listed}.")
    return " ".join(lists)

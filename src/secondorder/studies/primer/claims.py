"""The primer's claims."""

from itertools import pairwise

from secondorder.report.stats import Estimate, geometric, per_seed
from secondorder.report.verdict import Claims, Finding, Source, above, below, between, every
from secondorder.studies.primer import tables
from secondorder.studies.study import Runs

claims = Claims()


@claims.add(
    id="N.a",
    source=Source.OURS,
    shown_in=("figure_0_b",),
    statement="More units approximate better.",
    rule="The largest error falls from 5 to 10 to 20 regions.",
    verdict="holds",
    evidence="Each doubling of the regions divides the largest error by {min} or more.",
)
def _approximation(runs: Runs) -> Finding:
    fits = tables.approximations()
    errors = (fits["y"] - fits["target"]).abs().groupby(fits["regions"]).max()
    return every(
        above(
            f"the error with {a} regions over that with {b}",
            Estimate.exact(errors[a] / errors[b]),
            1,
        )
        for a, b in pairwise(tables.PIECES)
    )


@claims.add(
    id="N.b",
    source=Source.OURS,
    shown_in=("figure_0_d",),
    statement="Depth multiplies the number of linear regions.",
    rule="No exact count exceeds (D + 1)^K, a constructed network attains it, and the parameter "
    "formula is right.",
    verdict="holds",
    evidence="Every network that we counted obeys the bound, and the constructed ones attain it.",
)
def _regions(runs: Runs) -> Finding:
    counts = tables.region_counts()
    right = (
        (counts["constructed"] == counts["bound"])
        & (counts["random"] <= counts["bound"])
        & (counts["parameters"] == counts["formula"])
    )
    label = f"the number of shapes out of {len(counts)} that break the rule"
    return every([below(label, Estimate.exact(int((~right).sum())), 1)])


@claims.add(
    id="N.c",
    source=Source.OURS,
    shown_in=("table_0_a",),
    statement="He's scaling keeps signals stable.",
    rule="A layer changes the second moment by 1 ± 0.1: forward with variance 2/D_in, backward "
    "with 2/D_out.",
    verdict="holds",
    evidence="A layer changes the second moment by a factor between {min:.3f} and {max:.3f}.",
)
def _scaling(runs: Runs) -> Finding:
    return every(
        between(f"a layer's factor in the {way} pass", tables.growth(way, way), 0.9, 1.1)
        for way in ("forward", "backward")
    )


@claims.add(
    id="N.d",
    source=Source.OURS,
    shown_in=("figure_0_f",),
    statement="Moderate depth trains best.",
    rule="Among ReLU networks of equal size, the best inner depth has a lower training loss on "
    "digits than both the shallowest and the deepest.",
    verdict="holds",
    evidence="The best depth ends with a loss at least {min} times lower than either extreme.",
)
def _depth(runs: Runs) -> Finding:
    losses = {depth: per_seed(group, "loss") for depth, group in runs["depth"].groupby("depth")}
    depths = list(losses)
    if len(depths) < 3:
        return every([])
    best = min(depths[1:-1], key=lambda depth: geometric(losses[depth]).value)
    return every(
        above(
            f"the loss at depth {end} over that at depth {best}",
            geometric(losses[end] / losses[best]),
            1,
        )
        for end in (depths[0], depths[-1])
    )

"""The primer's one claim that rests on training runs. Only the scorecard shows its verdict."""

from secondorder.report.stats import geometric, per_seed
from secondorder.report.verdict import Claims, Finding, Source, above, every
from secondorder.studies.study import Runs

claims = Claims()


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
            f"loss at depth {end} / at depth {best}",
            geometric(losses[end] / losses[best]),
            1,
        )
        for end in (depths[0], depths[-1])
    )

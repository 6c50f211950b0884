"""Show a comparison on a reader's table: as text, as a figure and as a one-page report."""

import base64
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from secondorder.compare.features import Prepared
from secondorder.compare.networks import Fits, shapes
from secondorder.compare.table import listed
from secondorder.markup import fill
from secondorder.paths import replacing
from secondorder.report import stats, style, tables

ALT = "Training and held-out error over gradients, for a shallow and a deep network."
SCOPE = "This comparison measures new rows of the same kind, not a forecast."
_SIGNATURES = {
    "report.html": b'<meta name="generator" content="secondorder compare">',
    "results.csv": b"network,method,parameters,Q,",
}


def facts(problem: Prepared) -> list[str]:
    """The rows and columns used, the networks, and every decision made while reading."""
    train, validation, test = (len(x) for x, _ in problem.parts.values())
    labels = f"classification, {len(problem.classes)} labels: {listed(sorted(problem.classes))}"
    networks = (f"{name} {'-'.join(map(str, sizes))}" for name, sizes in shapes(problem).items())
    return [
        f"Target: {listed(problem.targets)} ({labels if problem.classes else 'regression'}).",
        f"Rows used: {train + validation + test:,} ({train:,} to train, {validation:,} to "
        f"validate, {test:,} held out).",
        f"Columns used: {len(problem.inputs):,} ({listed(problem.inputs, 100)}).",
        f"Networks: {', '.join(networks)}, with tanh.",
        *problem.notes,
    ]


def html_text(sentences: list[str], as_list: bool = False) -> str:
    """Sentences that hold a user's names, safe from both HTML and MathJax."""
    return fill("text.html", sentences=sentences, as_list=as_list)


def caveats(problem: Prepared) -> list[str]:
    leak = (
        f"Each of these columns alone gives the target almost exactly: {listed(problem.telling)}. "
        "If new rows would come without them, pass --drop."
    )
    return [SCOPE, leak] if problem.telling else [SCOPE]


def caption(problem: Prepared) -> str:
    if problem.classes:
        return "Each run at its best on the validation rows. Errors are cross-entropies."
    return (
        "Each run at its best on the validation rows. Errors are mean squares over the target's "
        "variance, and the RMSE is in the target's own units."
    )


def contests(found: Fits) -> pd.DataFrame:
    """Shallow against deep, and the network that the validation rows choose against linear."""
    best = found.table.query("network != 'linear'").nsmallest(1, "validation")["network"].item()
    rows = []
    for first, second in (("shallow", "deep"), (best, "linear")):
        gap = stats.mean(found.losses[first] - found.losses[second])
        winner = first if gap.high < 0 else second if gap.low > 0 else "none"
        rows.append([first, second, *found.losses[[first, second]].mean(), gap, winner])
    names = ["model", "rival", "its error", "rival's error", "difference (95% interval)", "winner"]
    return pd.DataFrame(rows, columns=names)


def headline(found: Fits) -> str:
    """The answers to the two questions, a sentence each."""
    depth, baseline = contests(found)["winner"]
    first = {
        "shallow": "The shallow network beats the deep one.",
        "deep": "The deep network beats the shallow one.",
        "none": "Depth makes no clear difference.",
    }
    second = {
        "shallow": "The shallow network beats a linear model.",
        "deep": "The deep network beats a linear model.",
        "linear": "A linear model beats the better network.",
        "none": "The networks show no clear gain over a linear model.",
    }
    return f"{first[depth]} {second[baseline]}"


def figure(found: Fits) -> Figure:
    style.apply()
    drawing = Figure(figsize=(7.5, 5))
    axes = drawing.subplots(2, 2, sharex=True, sharey="row")
    for row, (part, name) in zip(axes, (("train", "training"), ("test", "held-out")), strict=True):
        for axis, network in zip(row, ("shallow", "deep"), strict=True):
            curves = found.curves[found.curves["network"] == network]
            for method, curve in curves.groupby("method", sort=False):
                axis.plot(curve["gradients"], curve[part], **style.line(str(method)))
            baseline = found.table[name].iloc[0]
            axis.axhline(baseline, color=style.BLACK, linestyle=":", label="linear baseline")
            axis.set_xscale("symlog", linthresh=1, linscale=0.3)
            axis.set(title=f"{network}, {name} rows", yscale="log", xlim=(0, None))
            axis.xaxis.set_major_formatter("{x:,g}")
        row[0].set_ylabel("cross-entropy" if found.problem.classes else "MSE / variance")
    for axis in axes[1]:
        axis.set_xlabel("gradients")
    style.legend(drawing, 5)
    return drawing


def claim_folder(out: Path) -> None:
    """An earlier comparison's files may be replaced, and no others."""
    for name, signature in _SIGNATURES.items():
        if (out / name).exists() and signature not in (out / name).read_bytes()[:1000]:
            raise FileExistsError(
                f"{out / name} is not from an earlier comparison. Choose another --out."
            )
    out.mkdir(parents=True, exist_ok=True)


def write(found: Fits, title: str, out: Path) -> None:
    """Write ``report.html`` and ``results.csv``, each whole or not at all."""
    page = fill(
        "report.html",
        title=title,
        headline=headline(found),
        caveats=caveats(found.problem),
        contests=tables.html_table(contests(found)),
        table=tables.html_table(found.table),
        caption=caption(found.problem),
        alt=ALT,
        image=base64.b64encode(style.png(figure(found))).decode(),
        facts=facts(found.problem),
    )
    for name, text in {"report.html": page, "results.csv": tables.csv_table(found.table)}.items():
        with replacing(out / name) as partial:
            partial.write_text(text, encoding="utf-8", errors="replace")

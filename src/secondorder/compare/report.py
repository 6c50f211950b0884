"""Show a comparison on a reader's table: as text, as a figure and as a one-page report."""

import base64
from pathlib import Path

from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure

from secondorder.compare.features import Problem
from secondorder.compare.networks import Comparison, shapes
from secondorder.compare.table import listed
from secondorder.report import stats, style, tables
from secondorder.report.stats import number, select

ALT = "Training and held-out error over gradients, for a shallow and a deep network."
MORE_COLUMNS = (
    "Q is the number of training targets for each parameter. The columns named final show the end "
    "of each run."
)
_SIGNATURES = {
    "report.html": b'<meta name="generator" content="secondorder compare">',
    "results.csv": b"network,method,parameters,Q,",
}
_TEMPLATES = Environment(loader=PackageLoader(__package__), autoescape=True)


def warnings(problem: Problem) -> list[str]:
    return [note for note in problem.notes if note.startswith("Warning")]


def facts(problem: Problem) -> list[str]:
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


def html_facts(problem: Problem) -> str:
    return _TEMPLATES.get_template("facts.html").render(facts=facts(problem))


def caption(found: Comparison) -> str:
    units = "" if found.problem.classes else ", and the RMSE is in the target's own units"
    return (
        f"Errors are given as {found.unit}{units}. The validation rows choose when each run "
        "stops, and which run stands for each network."
    )


def difference(found: Comparison, first: str, second: str) -> stats.Estimate:
    """How much larger the first model's held-out error is, with a paired 95% interval."""
    return stats.mean(found.losses[first] - found.losses[second])


def _winner(found: Comparison, first: str, second: str) -> str | None:
    gap = difference(found, first, second)
    return first if gap.high < 0 else second if gap.low > 0 else None


def _chosen_network(found: Comparison) -> str:
    chosen = found.table[found.table["chosen"]].set_index("network")
    return str(chosen["validation"].drop("linear").idxmin())


def headline(found: Comparison) -> str:
    """The answer in one sentence."""
    depth = {
        "shallow": "The shallow network beats the deep one",
        "deep": "The deep network beats the shallow one",
        None: "Depth makes no clear difference",
    }[_winner(found, "shallow", "deep")]
    best = _chosen_network(found)
    line = {
        best: f"the {best} network beats a linear model",
        "linear": f"a linear model beats the {best} network",
        None: "the networks show no clear gain over a linear model",
    }[_winner(found, best, "linear")]
    return f"{depth}, and {line}."


def _duel(found: Comparison, first: str, second: str) -> str:
    gap, winner = difference(found, first, second), _winner(found, first, second)
    errors = found.losses.mean()
    return (
        f"{first.capitalize()} against {second}: "
        + (f"the {winner} model wins. " if winner else "no clear winner. ")
        + f"Their held-out errors are {number(errors[first])} and {number(errors[second])}, a "
        f"difference of {number(gap.value, 2)} (95% interval {number(gap.low, 2)} to "
        f"{number(gap.high, 2)})."
    )


def conclusion(found: Comparison) -> str:
    """Paragraphs that say which model the validation rows chose, and whether it really won."""
    chosen = found.table[found.table["chosen"]].set_index("network")
    best = _chosen_network(found)
    if found.problem.classes:
        ours, linear = (f"{share:.1%}" for share in chosen["held-out accuracy"][[best, "linear"]])
        result = f"It labels {ours} of the held-out rows correctly, and the linear model {linear}."
    else:
        ours, linear = map(number, chosen["held-out RMSE"][[best, "linear"]])
        result = (
            f"On the held-out rows its root mean squared error is {ours} in the target's units, "
            f"and that of the linear model is {linear}."
        )
    paragraphs = [
        f"Among the networks, the validation rows choose the {best} one, trained with "
        f"{chosen['method'][best]}. {result}",
        _duel(found, "shallow", "deep"),
        _duel(found, best, "linear"),
        f"The intervals cover the chance in drawing these {len(found.losses):,} held-out rows. "
        "They do not cover that of the training rows and the starting weights, so try another "
        "seed too.",
    ]
    return "\n\n".join(paragraphs)


def figure(found: Comparison) -> Figure:
    style.apply()
    drawing = Figure(figsize=(7.5, 5))
    axes = drawing.subplots(2, 2, sharex=True, sharey="row")
    for row, (part, name) in zip(axes, (("train", "training"), ("test", "held-out")), strict=True):
        for axis, network in zip(row, ("shallow", "deep"), strict=True):
            curves = select(found.curves, network=network)
            for method, curve in curves.groupby("method", sort=False):
                axis.plot(curve["gradients"], curve[part], **style.line(str(method)))
            baseline = found.table[name].iloc[0]
            axis.axhline(baseline, color=style.BLACK, linestyle=":", label="linear baseline")
            axis.set(title=f"{network}, {name} rows", yscale="log")
            axis.set_xscale("symlog", linthresh=1, linscale=0.3)
            axis.set_xlim(left=0)
            axis.xaxis.set_major_formatter("{x:,g}")
        row[0].set_ylabel(found.unit)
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


def write(found: Comparison, title: str, out: Path) -> None:
    """Write ``report.html`` and ``results.csv``, each whole or not at all."""
    page = _TEMPLATES.get_template("report.html").render(
        title=title,
        headline=headline(found),
        warnings=warnings(found.problem),
        conclusion=conclusion(found).split("\n\n"),
        table=tables.html_table(found.table),
        caption=f"{caption(found)} {MORE_COLUMNS}",
        alt=ALT,
        image=base64.b64encode(style.png(figure(found))).decode(),
        facts=facts(found.problem),
    )
    numbers = found.table.to_csv(index=False, lineterminator="\n")
    for name, text in {"report.html": page, "results.csv": numbers}.items():
        partial = out / f".{name}.partial"
        partial.write_text(text, encoding="utf-8", errors="replace")
        partial.replace(out / name)

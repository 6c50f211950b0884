"""The valley as a picture and as a chart with sliders, and the picture of a line search."""

from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse

from secondorder.report import style

Minimiser = Callable[[np.ndarray, np.ndarray], Iterator[np.ndarray]]
COLORS = {"gradient descent": style.GREY, "momentum": style.ORANGE, "CG": style.BLUE}
CONDITIONS = (2, 3, 5, 10, 20, 30, 50, 100, 200, 500, 1000)
WEIGHTS, MOST_STEPS, FLOOR = 200, 80, 1e-12
ACROSS, UP, RADII = (-1.1, 0.4), (-0.27, 0.27), (0.25, 0.5, 0.75, 1, 1.5, 2, 3)
TITLES = "Two weights: the paths, seen from above", f"{WEIGHTS} weights: the error that is left"


def paths(methods: Mapping[str, Minimiser], condition: float, steps: int) -> pd.DataFrame:
    """Each method's points in a valley of two weights, and its errors in one of many."""
    curvatures = np.linspace(1, condition, WEIGHTS)
    frames = []
    for name, method in methods.items():
        small = method(np.diag([1, condition]), np.array([-1, 0.25 / condition**0.5]))
        points = pd.DataFrame(islice(small, steps + 1), columns=["along", "across"])
        large = islice(method(np.diag(curvatures), curvatures**-0.5), steps + 1)
        errors = pd.Series([curvatures @ w**2 / WEIGHTS for w in large], name="error")
        both = pd.concat([points.round(5) + 0, errors.where(errors > FLOOR)], axis=1)
        frames.append(both.reset_index(names="step").assign(method=name, condition=condition))
    return pd.concat(frames).dropna(subset=["along", "error"], how="all")


def valley(drawn: pd.DataFrame) -> Figure:
    figure, (above, errors) = plt.subplots(2, figsize=(7, 5.4))
    narrowing = drawn["condition"].iloc[0] ** -0.5
    for radius in RADII:
        above.add_patch(Ellipse((0, 0), 2 * radius, 2 * radius * narrowing, fill=False, ec="#CCC"))
    for name, path in drawn.groupby("method", sort=False):
        above.plot(path["along"], path["across"], ".-", color=COLORS[str(name)], label=name)
        errors.semilogy(path["step"], path["error"], color=COLORS[str(name)])
    above.set(xlim=ACROSS, ylim=UP, aspect="equal", xticks=[], yticks=[], title=TITLES[0])
    errors.set(xlabel="step", ylabel="share of the first error", title=TITLES[1])
    style.legend(figure)
    return figure


def chart(methods: Mapping[str, Minimiser], condition: float, steps: int) -> dict[str, Any]:
    """The same two panels in Vega-Lite. Its sliders choose among paths that are computed here."""
    conditions, most = sorted({*CONDITIONS, condition}), max(steps, MOST_STEPS)
    rows = pd.concat(paths(methods, value, most) for value in conditions)
    table = rows.assign(condition=rows["condition"].map(conditions.index))

    def position(field: str, domain: tuple[float, float], **axis: Any) -> dict[str, Any]:
        scale = {"domain": domain, "nice": False, "type": axis.pop("scale", "linear")}
        return {"field": field, "type": "quantitative", "scale": scale, "axis": axis or None}

    def slider(name: str, value: int, label: str, top: int) -> dict[str, Any]:
        bound = {"input": "range", "min": 0, "max": top, "step": 1, "name": label}
        return {"name": name, "value": value, "bind": bound}

    def lines(x: dict[str, Any], y: dict[str, Any], point: object) -> dict[str, Any]:
        scale = {"domain": list(COLORS), "range": list(COLORS.values())}
        color = {"field": "method", "scale": scale, "title": None, "legend": {"orient": "bottom"}}
        shown = f"datum.condition == narrow && datum.step <= steps && isValid(datum.{y['field']})"
        return {
            "transform": [{"filter": shown}],
            "mark": {"type": "line", "point": point, "clip": True},
            "encoding": {"x": x, "y": y, "color": color, "order": {"field": "step"}},
        }

    along, across = position("along", ACROSS), position("across", UP)
    contours = {
        "data": {"values": [{"radius": RADII, "turn": 0}]},
        "transform": [
            {"flatten": ["radius"]},
            {"calculate": "sequence(0, 121)", "as": "turn"},
            {"flatten": ["turn"]},
            {"calculate": "datum.radius * cos(datum.turn * PI / 60)", "as": "along"},
            {"calculate": "datum.radius * sin(datum.turn * PI / 60) / sqrt(kappa)", "as": "across"},
        ],
        "mark": {"type": "line", "color": "#CCC", "strokeWidth": 1, "clip": True},
        "encoding": {
            "x": along,
            "y": across,
            "detail": {"field": "radius"},
            "order": {"field": "turn"},
        },
    }
    error = position("error", (FLOOR, 100), scale="log", title="share of the first error")
    error["axis"] |= {"format": ".0e", "values": [1e-12, 1e-9, 1e-6, 1e-3, 1]}
    numbers = dict.fromkeys(table.columns.drop("method"), "number")
    return {
        "$schema": "https://vega.github.io/schema/vega-lite/v5.json",
        "title": {"text": {"expr": "'Condition number ' + kappa + ', step ' + steps"}},
        "data": {
            "values": table.to_csv(index=False, float_format="%.4g"),
            "format": {"type": "csv", "parse": numbers},
        },
        "params": [
            slider("narrow", conditions.index(condition), "Condition number", len(conditions) - 1),
            slider("steps", steps, "Steps", most),
            {"name": "kappa", "expr": f"{conditions}[narrow]"},
        ],
        "config": {"title": {"fontWeight": "normal"}},
        "vconcat": [
            {"title": TITLES[0], "width": 500, "height": 180, "usermeta": {"keepShape": True}}
            | {"layer": [contours, lines(along, across, {"size": 18})]},
            {"title": TITLES[1], "width": 500, "height": 170}
            | lines(position("step", (0, most), title="step"), error, False),
        ],
    }


def line_search(line: pd.DataFrame) -> Figure:
    """The ``error`` over the ``step``, shaded where the Wolfe conditions call it ``accepted``."""
    figure, axis = plt.subplots(figsize=(6, 2.8))
    axis.plot(line["step"], line["error"], color=style.BLACK, label="error along the line")
    axis.axhline(
        line["error"].iloc[0], color=style.GREY, linestyle="--", label="error at its start"
    )
    first, *_, last = line["step"][line["accepted"]]
    axis.axvspan(first, last, color=style.SKY, alpha=0.5, linewidth=0, label="accepted steps")
    axis.set(xlabel="step length α", ylabel="error")
    style.legend(figure)
    return figure

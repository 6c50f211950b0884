# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 4. Single against double precision
#
# Deep learning runs in single precision, or float32, which holds about seven digits. The conjugate
# gradient (CG) compares losses that are nearly equal, so does it need the sixteen digits of
# float64? Chapter 4 of the dissertation {cite:p}`bermeitinger2024` warns that it does: there,
# float32 CG stalls on deep networks within five iterations. That chapter first appeared as
# [a paper of its own](https://doi.org/10.5220/0011577900003335).

# %% tags=["parameters"]
scale = "quick"  # quick, book or paper
fresh = False  # ignore the shipped records
results_dir = None
output_dir = None  # a folder for the tables, figures and verdicts
workers = None
scheduler = None
sizes = None  # numbers of parameters out of 3k, 30k, 300k, 1mio, 4mio
seeds = None  # a number of seeds, or a list of them
budget = None  # equivalent epochs a run
# Each of the following makes a variation, which gives no verdict on the dissertation.
start_scale = None  # s, up to 100: the student's weights start within ±s/√(a unit's inputs)
examples_per_input = None  # training examples for each input, up to 100
methods = None  # out of cg-brent, rmsprop, sgd, adam, and the line-search methods of so.fit

# %% tags=["hide-input"]
import math

from secondorder.publishing.chapter import Chapter, unchecked
from secondorder.report.stats import crosstab, geometric, number, per_seed, select
from secondorder.studies.precision import stall, tables

chapter = Chapter("precision", globals())
chapter.answer(
    """**The stall is real, but curing it takes no double precision.** We see it only when a deep
    network starts from small weights, and a line search that also looks at the slope cures
    it. We also see CG end many orders of magnitude below RMSprop, as published. **But much of that
    lead comes from RMSprop's constant rate.** In our runs, Adam with a rate that decays matches or
    beats the dissertation's CG on every task but the easiest. There, CG stays far ahead at the
    published size.""",
    {"4.c": "depends", "4.d": "holds", "4.t": "fails"},
)

# %% [markdown]
# ## The tasks
#
# As in [Chapter 1](01_capacity.ipynb), a student network fits what a random teacher network
# outputs. Here both have the same shape and no biases, so the least error is zero. A unit with $N$
# inputs draws its weights uniformly within $\pm d/\sqrt{N}$. With $d = 2$ the task is *moderately*
# nonlinear, and the activation is tanh. With $d = 4$ it is *strongly* nonlinear, and a leak of
# $h = 0.05$ keeps the slope of the activation $a$ away from zero, whatever the unit's input $z$:
#
# $$
# a(z) = (1 - h) \tanh z + h z .
# $$ (leaky-sigmoid)
#
# An *error* in this chapter is the mean squared error (MSE) over the variance of the targets, so
# always predicting the mean scores 1. Cost is counted in *equivalent epochs*: one for computing the
# loss, and two for its gradient. A run's *budget* is 6,000 of them, as published. The name 4mio-5h
# means four million parameters in five hidden layers, and 30k means thirty thousand.

# %% tags=["hide-input"]
from secondorder.studies.sizes import TITLES

counted, caption = tables.networks(), "The largest networks, counted from built models."
chapter.table("table_4_1", counted.rename(columns=TITLES), caption, counted)

# %% [markdown]
# These counts are the printed ones. For the smaller networks we scale all dimensions by one factor.
# The dissertation leaves two more things open, and both turn out to matter:
#
# - **The number of examples.** We take 0.8 for each input, as in Chapters 1 and 2.
# - **The start.** The student's weights begin within $\pm s/\sqrt{N}$, where $s$ is the *start
#   scale*. Our *usual start* draws the student like its teacher, with $s = d$.
#
# ## One stall
#
# The dissertation's CG finds the lowest point along each direction with *Brent's search*, which
# compares values of the loss and never looks at a slope. We give it a small five-layer task, and a
# start from small weights.

# %% tags=["experiment"]
from itertools import pairwise

import keras
import matplotlib.pyplot as plt
import numpy as np

import secondorder as so

widths = [108, 14, 14, 14, 14, 14, 54]
rng = np.random.default_rng([0, 2, *widths])


def draw(scale):
    return [rng.uniform(-scale, scale, (n, m)) / np.sqrt(n) for n, m in pairwise(widths)]


def network(weights, dtype):
    layers = [keras.layers.Dense(n, "tanh", use_bias=False, dtype=dtype) for n in widths[1:-1]]
    layers.append(keras.layers.Dense(widths[-1], use_bias=False, dtype=dtype))
    model = keras.Sequential([keras.Input(widths[:1], dtype=dtype), *layers])
    model.set_weights(weights)
    return model


# %% [markdown]
# `so.fit` computes in the precision of the model's weights, from the loss to the line search.

# %% tags=["experiment"]
teacher = network(draw(2), "float64")
x = rng.uniform(-1, 1, (86, 108))
y = teacher(x).numpy()
start = draw(0.25)

results = {}
for dtype, search in [("float64", "brent"), ("float32", "brent"), ("float32", "wolfe")]:
    student = network(start, dtype)
    result = so.fit(student, x, y, method="cg", line_search=search, max_iterations=8, gtol=0)
    results[dtype, search] = result
    errors = result.history["loss"] / y.var(axis=0).mean()
    plt.plot(errors, "o-" if search == "brent" else "x:", label=f"{dtype}, {search}")
    print(f"{dtype} with {search}: {result.stop.name}")
plt.gca().set(xlabel="iterations", ylabel="MSE / variance")
plt.legend()
plt.show()

# %% [markdown]
# With Brent's search, float64 descends until its eight iterations are spent (`BUDGET`). float32
# finds no lower point, and stops where it began (`NO_PROGRESS`). That is the *stall*. The *Wolfe
# search*, which also uses the slope, follows the float64 curve even in float32.
#
# ## The published figures
#
# The dissertation plots CG in both precisions against RMSprop, on its largest networks. We draw the
# same from the usual start. A cross marks a run that ended before its budget.

# %%
from secondorder.report import style
from secondorder.studies.precision import tables

runs = chapter.runs  # the study's records, as data frames
STROKES = {"float32": {"linestyle": "--"}, "float64": {"linewidth": 4, "alpha": 0.35}}


def show(name, curves, caption):
    """Draw each run's error in its panel. The two precisions often coincide."""
    panels = curves.groupby("panel", sort=False)
    figure, axes = plt.subplots(1, panels.ngroups, squeeze=False)
    for axis, (title, panel) in zip(axes[0], panels, strict=True):
        for (method, dtype), curve in panel.groupby(["method", "dtype"]):
            look = style.line(method, label=f"{tables.NAMES[method]}, {dtype}", **STROKES[dtype])
            axis.semilogy(curve["equivalent_epochs"], curve["loss"], **look)
            end = curve[curve["ended"]]
            axis.plot(end["equivalent_epochs"], end["loss"], "X", color=look["color"], ms=9)
        axis.set(title=title, xlabel="equivalent epochs", ylabel="MSE / variance")
    style.legend(figure, 3)
    if set(curves["size"]) != {"4mio"}:
        caption += " Reduced: the published networks have the size 4mio."
    alt = "The error of each method over equivalent epochs, on a logarithmic axis."
    chapter.figure(name, figure, caption, alt, curves, unchecked=["step", "equivalent_epochs"])


# %%
show("figure_4_1", tables.published_panels(runs, d=2), "Moderate nonlinearity, on one seed.")

# %% tags=["hide-input"]
easy = select(tables.largest(runs["main"]), layers=1, d=2)
rmsprop, single, double = (
    geometric(select(easy, **arm)["error"]).value
    for arm in (tables.RMS32, tables.CG32, tables.CG64)
)
chapter.conclude(
    f"""With one layer we see what the dissertation saw. CG falls along a straight line, and in
    float64 it ends {unchecked(f"{math.log10(rmsprop / double):.0f}")} orders of magnitude below
    RMSprop. In float32 it keeps pace until rounding hides its progress, at an error of about
    {unchecked(number(single, 1))}. With five layers, RMSprop is faster at first and CG ends a
    little ahead, as published. But float32 does not stall: the two precisions coincide.""",
    {"4.d": "holds", "4.j": "holds"},
)

# %%
show("figure_4_2", tables.published_panels(runs, d=4), "Strong nonlinearity, on one seed.")

# %% [markdown]
# With strong nonlinearity, CG still wins clearly with one layer and hardly with five, as published.
# Again there is no stall. Now we change nothing but the scale of the start.

# %%
curves = tables.small_start_panels(runs)
scale_used = tables.largest(runs["small start"])["start_scale"].iloc[0]
show("figure_4_a", curves, f"Five layers from a small start, of scale {scale_used:g}, on one seed.")

# %% [markdown]
# This is what the dissertation describes. The float32 run is a single cross at the initial error,
# and the float64 run goes on to the end of its budget. The dissertation also states some numbers,
# which tell us more about its start.

# %% tags=["hide-input"]
caption = "The numbers that Sections 4.5 and 4.6 state, beside ours from both starts."
chapter.table("table_4_a", tables.stated_numbers(runs), caption)

# %% [markdown]
# The usual start gives about the author's errors with one and two layers, although our CG gets
# further on the easiest task. With five layers it gives neither his stall nor his tenth of the
# variance, and the small start gives both. No single start that we tried gives all his numbers.
#
# ## Why float32 stalls
#
# Each layer with small weights shrinks the signal, so after five of them the gradient is tiny.
# Brent's search first tries a step of one times that gradient, and asks whether the loss fell. The
# figure follows such a line from the usual start, where all is still well.

# %%
size = runs["cures"]["size"].iloc[-1]
gains = stall.search_line(size)
figure, axis = plt.subplots()
axis.plot(gains["float64"], color=style.BLACK, label="float64")
axis.plot(gains["float32"], "o", color=style.BLUE, markersize=4, label="float32")
axis.axvline(1, color=style.GREY, linestyle=":", label="first trial step")
axis.axhline(stall.EPSILON, color=style.GREY, linestyle="--", label="float32's epsilon")
axis.set_yscale("symlog", linthresh=1e-8)
axis.set(xscale="log", ylim=(-5e-7, 1), yticks=[-1e-7, 0, 1e-7, 1e-6, 1e-4, 1e-2, 1])
axis.set(xlabel="step along the negative gradient", ylabel="relative decrease of the loss")
axis.legend()
caption = f"The decrease that each precision sees along the first search line of {size}-5h, d = 2."
alt = "float32 follows float64 for long steps, and shows only zero or noise for short ones."
chapter.figure("figure_4_b", figure, caption, alt, gains, unchecked=["float32"])

# %% [markdown]
# Below a decrease of about $10^{-7}$, which is float32's *epsilon*, the dots leave the line. There
# float32 sees no decrease at all, or only its own rounding errors. A small start moves the whole
# line down, and that gives a prediction: the search stalls when its first trial lowers the loss by
# less than one epsilon. We test it on the first five iterations, over depths, sizes and start
# scales.

# %%
import seaborn as sns

starts = stall.first_iterations(runs)
single = starts[starts["dtype"] == "float32"]
outcome = single["stalled"].map({True: "stalls", False: "goes on"}).rename("outcome")
axis = sns.scatterplot(single, x="epsilons", y="left", hue=outcome, style=outcome, s=45, alpha=0.7)
axis.axvline(1, color=style.GREY, linestyle=":")
axis.set(xscale="log", xlabel="decrease at the first trial step, in float32 epsilons")
axis.set(ylabel="share of the error left")
caption = "What five float32 iterations leave of the error, over the predictor. One point a run."
alt = "The runs that stall all lie left of one epsilon, and leave the whole error."
columns = ["size", "layers", "d", "seed", "start_scale", "epsilons", "stalled", "left", "key"]
chapter.figure("figure_4_c", axis, caption, alt, single[columns])

# %% tags=["hide-input"]
wrong, stalled = single[(single["epsilons"] < 1) != single["stalled"]], starts[starts["stalled"]]
varied = select(runs["stall"], stop="NO_PROGRESS")
chapter.conclude(
    f"""The prediction is right for {len(single) - len(wrong)} of {len(single)} runs. The
    exceptions lie just left of the line, where a lucky rounding lets the search go on. Every stall
    has float32, five layers and a start scale of {stalled["start_scale"].max():g} or less. From
    the usual start, neither the search's tolerance nor the way of adding up the loss brings one on.
    Only a first step a million times shorter than usual does, and for the same reason.""",
    {"4.n": "holds"},
    provided=not wrong["stalled"].any()
    and (wrong["epsilons"] > 0.01).all()
    and set(stalled["layers"]) == {5}
    and set(stalled["dtype"]) == {"float32"}
    and varied["first_step"].max() <= 1e-6,
)

# %% [markdown]
# If that is the cause, the stall should go without any more digits. We try three cures in float32:
# a first step that is scaled to the gradient's length, the Wolfe search, and the preconditioned CG
# (PCG) of [Chapter 6](06_beyond.ipynb).

# %% tags=["hide-input"]
cured = stall.cures(runs["cures"]).rename(columns={"start_scale": "start scale"})
table = crosstab(cured, "error", ["size", "start scale"], "arm")
caption = f"""Errors after {cured["budget"].max()} equivalent epochs on five layers with d = 4, from
starts that stall. Geometric means over {cured["seed"].nunique()} seeds."""
chapter.table("table_4_b", table, caption, unchecked=[*cured["arm"]])
chapter.conclude(
    """Brent's search in float32 never moves. The Wolfe search and PCG never stall, and both get
    further than Brent's search does in float64. A scaled first step cures most runs. So the stall
    is a fault of the search, and not of the gradient's precision. The author's C code is not
    available, so we cannot tell whether this is what he met.""",
    {"4.o": "partly"},
    provided=not cured[cured["arm"].isin(stall.CURES[1:])]["stalled"].any(),
)

# %% [markdown]
# ## A fairer rival
#
# Look again at RMSprop in [Figure 4.1](#figure_4_1). It drops quickly and then lies flat. RMSprop
# moves every weight by about its *rate* in each step, however small the gradient has become. So
# with a constant rate it cannot settle, and jitters around the minimum. The usual remedy is to let
# the rate *decay*. We let it fall to zero along half a cosine, for RMSprop and for Adam, which
# also averages its recent gradients. Both run in float32 and at the same budget.
#
# A decay needs a starting rate, and CG needs nothing of the kind. We tried four rates on the two
# tasks with two layers at 30k, on a seed that is not shown here. That tuning cost each method eight
# extra runs. RMSprop then starts every task at 0.003, and Adam at 0.01. For larger networks the
# rate is divided by the factor by which they are wider.

# %%
race = tables.rivals(runs)
LOOKS = {
    "RMSprop": style.line("rmsprop", linestyle=":"),
    "RMSprop, decaying": style.line("rmsprop", linestyle="-"),
    "Adam, decaying": style.line("adam", linestyle="-"),
    "CG": style.line("cg-brent", linestyle="--"),
    "PCG": style.line("pcg", linestyle="-."),
}
smallest = race["size"].iloc[0]
drawn = race.query("size == @smallest and d == 2 and layers != 2 and rival in @LOOKS")
curves = tables.convergence(runs, drawn, "rival")
figure, axes = plt.subplots(1, 2)
titles = {1: "One hidden layer", 5: "Five hidden layers"}
for axis, (layers, title) in zip(axes, titles.items(), strict=True):
    for rival, curve in curves[curves["layers"] == layers].groupby("rival", sort=False):
        axis.semilogy(curve["equivalent_epochs"], curve["loss"], **LOOKS[rival] | {"label": rival})
    axis.set(title=title, xlabel="cost in equivalent epochs", ylabel="MSE / variance")
style.legend(figure, 5)
caption = f"""Constant against decaying rates at {smallest} with d = 2, on one seed. CG is the
dissertation's, in float64. The others run in float32."""
alt = "RMSprop with a constant rate levels off. With a decaying rate, it and Adam keep falling."
chaotic = ["step", "equivalent_epochs", "loss"]
chapter.figure("figure_4_d", figure, caption, alt, curves, unchecked=chaotic)

# %% tags=["hide-input"]
table = crosstab(race, "error", tables.TASK, "rival").reindex(columns=[*tables.RIVALS, "keys"])
caption = f"""Final errors at equal cost, as geometric means over several seeds at {smallest}, and
from one seed at larger sizes. CG runs in float64 with either search, and the others in float32. A
dash marks a run that has not been made."""
chapter.table("table_4_c", table, caption, unchecked=list(tables.RIVALS)[2:])
lead = (table["CG"] / table["Adam, decaying"]).dropna()
deep = lead.reindex(table.query("size != '4mio' and layers > 1").index).dropna()
ends = table.loc[smallest].dropna(subset="Adam, decaying").query("layers != 2")
adam, easiest = ends["Adam, decaying"], ends.iloc[0]
gained = math.log10(easiest["RMSprop"] / easiest["RMSprop, decaying"])
chapter.conclude(
    f"""Take the two smaller sizes first. On the easiest task, the decay alone takes RMSprop
    {unchecked(f"{gained:.0f}")} orders of magnitude lower. Adam goes on to the limit of float32,
    and only double precision keeps CG ahead. On the other task with one layer, Adam wins at 30k and
    draws at 300k. With more layers it always wins, by {unchecked(number(deep.min(), 1))} to
    {unchecked(number(deep.max(), 1))} times. So the published comparison is right, but it does not
    show that CG beats first-order methods in general.""",
    {"4.t": "fails"},
    provided=(deep > 1).all()
    and 0.8 < lead.get(("300k", 1, 4), 1) < 1.25
    and (adam < ends["CG"]).tolist() == [False, True, True, True],
)

# %% tags=["hide-input"]
if ("4mio", 1, 2) in lead and ("4mio", 5, 2) in lead:
    full = table.loc["4mio"].dropna(subset="Adam, decaying")
    over_pcg = full["Adam, decaying"] / full["PCG"]
    chapter.conclude(
        f"""**The published size is kinder to CG.** We have run Adam there on the two tasks with
        $d = 2$, on one seed, and with a rate that was scaled and not tuned anew. With one layer it
        gains {math.log10(full.loc[(1, 2), "RMSprop"] / full.loc[(1, 2), "Adam, decaying"]):.0f}
        orders of magnitude on RMSprop, and still ends {-math.log10(lead["4mio", 1, 2]):.0f} above
        CG. With five layers the two are about level: Adam's lead has shrunk to a factor of
        {lead["4mio", 5, 2]:.1f}. PCG ends at least {number(over_pcg.min(), 1)} times below Adam on
        both.""",
        provided=len(full) == 2
        and lead["4mio", 1, 2] < 1e-3
        and 1 < lead["4mio", 5, 2] < 1.5
        and over_pcg.min() > 10,
    )

# %% tags=["hide-input"]
chapter.conclude(
    """At 30k too, a better CG takes the lead back. With the Wolfe search, it ends far below Adam on
    both tasks with one layer. PCG does so with five layers and $d = 2$, although its preconditioner
    costs time that epochs do not count. On the hardest task, Adam is the best of all from this
    start.""",
    {"4.u": "partly"},
    provided=(adam > 10 * ends["CG with Wolfe"]).tolist() == [True, True, False, False]
    and (adam > 10 * ends["PCG"]).tolist() == [False, True, True, False]
    and ends.drop(columns="keys").iloc[-1].idxmin() == "Adam, decaying",
)

# %% [markdown]
# ## When the large leads appear
#
# The tasks have fewer examples than inputs, which makes them unusually easy to fit exactly. Here
# are whole runs under other choices of the number of examples and the start scale.

# %% tags=["hide-input"]
settings = runs["settings"]
caption = f"""Final errors of float64 CG and of RMSprop at {settings["size"].iloc[0]}. Geometric
means over {settings["seed"].nunique()} seeds."""
chapter.table("table_4_d", tables.over_readings(settings), caption)

# %% [markdown]
# Read down the column of the easiest task, 1h with $d = 2$. CG's tiny errors need fewer examples
# than inputs, and a start that is not small. With more examples than inputs, as most real problems
# have, this CG and RMSprop end within a factor of two.
#
# ## Is the hardest task hopeless?
#
# With five layers and $d = 4$, every method leaves 1% or more of the variance from the usual start.
# Section 4.6 blames local minima, and calls the task hopeless for any optimiser. A run that sits in
# a minimum gains nothing from more time, so we give CG four times the budget. Where it ends, we
# compute the extreme eigenvalues of the *Hessian*, the matrix of the loss's second derivatives. At
# a minimum, none of them is negative. We also start CG near the teacher, with a quarter of a random
# start added to each weight.

# %% tags=["hide-input"]
usual, longer, near = (
    geometric(per_seed(runs[part], "error")).value for part in ("hardest", "longer", "near")
)
downward = -runs["longer"]["least_eigenvalue"] / runs["longer"]["largest_eigenvalue"]
chapter.conclude(
    f"""The larger budget takes the error from {unchecked(number(usual, 2))} only to
    {unchecked(number(longer, 2))}, yet CG is in no minimum. On every seed the loss still curves
    downward in some direction, but at least {unchecked(number(1 / downward.max(), 1))} times more
    gently than it curves upward in another. So CG crawls along a narrow and almost level valley.
    From near the teacher, the usual budget is enough for {unchecked(number(near, 1))}. Nobody knows
    the teacher in practice, but anybody can start from smaller weights.""",
    {"4.q": "partly"},
    provided=near < usual / 100 and downward.between(1e-8, 1e-3).all(),
)

# %% tags=["hide-input"]
table, hardest = tables.over_starts(runs["starts"]), runs["starts"]
caption = f"""Final errors on the hardest task at {hardest["size"].iloc[0]}, from the usual start
and from smaller ones. Geometric means over {hardest["seed"].nunique()} seeds."""
chapter.table("table_4_e", table, caption, unchecked=["Adam, decaying", "PCG"])
pcg, adam = table["PCG"], table["Adam, decaying"]
chapter.conclude(
    f"""**At this size the task is not hopeless, but it takes both a smaller start and a
    preconditioner.** From the start scale 1, PCG ends {unchecked(number(adam.min() / pcg["1"], 2))}
    times below Adam's best. The dissertation's CG gains little from any of these starts, so the
    author was right about the methods that he had.""",
    provided=10 * pcg["1"] < adam.min() and table["CG"].min() > 0.01,
)

# %% [markdown]
# ## Verdicts
#
# Networks of one and two layers are judged from the usual start, and those of five from the small
# one, since those starts give the author's numbers. Only 30k has several seeds. One seed at a
# larger size decides if it clears the bound by four times the standard deviation between those
# seeds. Otherwise the next smaller size decides, provided that the larger ones point the same way.
# Claims 4.q to 4.u were written before their runs, but after a few trial runs with a decaying rate.
# [Table 4.E](#table_4_e) came after those claims, from a trial on the tuning seed.

# %% tags=["hide-input"]
chapter.verdicts()

# %% [markdown]
# ## Exercises

# %% [markdown] tags=["exercise"]
# Compute the predictor for the stalled run above. By how many float32 epsilons does a step of one
# times the gradient lower the loss? One step of SGD at rate 1 takes exactly that step.

# %% tags=["solution"]
step = so.fit(network(start, "float64"), x, y, method=keras.optimizers.SGD(1.0), max_iterations=1)
before, after = step.history["loss"]
print(f"{(before - after) / before / np.finfo('float32').eps:.1g} epsilons, far less than one.")

# %% [markdown] tags=["exercise"]
# Cure that run without leaving float32 or Brent's search. `so.Brent(first_step=None)` scales the
# first trial to the gradient.

# %% tags=["solution"]
search = so.Brent(first_step=None)
cured = so.fit(
    network(start, "float32"), x, y, method="cg", line_search=search, max_iterations=8, gtol=0
)
print(f"{cured.iterations} iterations, {cured.stop.name}")

# %% [markdown]
# ## Run it yourself
#
# The `paper` scale runs every task at every size. The first command prices the runs with a decaying
# rate that [Table 4.C](#table_4_c) lacks, and makes them if you leave out `--dry-run`. If you set
# any of this chapter's own parameters, the `book` scale leaves out its long runs. The last command
# asks a question of your own, with two examples per input.
#
# ```console
# secondorder run precision --scale paper --only part=decay --dry-run
# secondorder build 04_precision -p sizes 30k
# secondorder build 04_precision --scale quick -p examples_per_input 2 -p budget 600
# ```

# %% tags=["hide-input"]
chapter.cost()

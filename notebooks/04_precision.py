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
methods = None  # optimisers out of cg-brent, rmsprop, cg, pcg, lbfgs, sgd, adam

# %% tags=["hide-input"]
import math

from secondorder.publishing.chapter import Chapter, unchecked
from secondorder.report.stats import geometric, number, select, summarize, values
from secondorder.studies.precision import stall, tables

chapter = Chapter("precision", globals())
easy = select(tables.largest(chapter.runs["main"]), layers=1, d=2)
floor = geometric(select(easy, **tables.CG32)["error"]).value
chapter.answer(
    f"""**Single precision is enough, unless the line search starts blind.** We see the stall that
    the dissertation reports, but only when a deep network starts from small weights. Its first
    trial step then changes the loss by less than float32 can show, and the search gives up. A
    search that looks at the slope does not stall. Otherwise, double precision buys extra digits
    only once the error is down to about {unchecked(number(floor, 1))} of the targets' variance.

    The text does not say how its networks start, or how many examples they get. Several of its
    claims turn on those two settings. CG's lead of many orders of magnitude over RMSprop is real,
    for example, but it needs fewer examples than inputs.""",
    {"4.c": "depends", "4.d": "depends", "4.n": "holds", "4.o": "partly"},
)

# %% [markdown]
# ## The tasks
#
# As in [Chapter 1](01_capacity.ipynb), a student network fits what a random teacher network
# outputs. Here both have the same shape and no biases, so the least error is zero. A unit with $N$
# inputs draws its weights uniformly within $\pm d/\sqrt{N}$. With $d = 2$ the task is *moderately*
# nonlinear, and the activation is tanh. With $d = 4$ it is *strongly* nonlinear, and a leak of
# $h = 0.05$ keeps the activation's slope away from zero:
#
# $$
# a(z) = (1 - h) \tanh z + h z .
# $$ (leaky-sigmoid)
#
# An *error* in this chapter is the mean squared error (MSE) over the variance of the targets, so
# always predicting the mean scores 1. Cost is counted in *equivalent epochs*: one for computing the
# loss, and two for its gradient. A name such as 4mio-5h means four million parameters in five
# hidden layers.

# %% tags=["hide-input"]
shown, built = tables.networks()
chapter.table("table_4_1", shown, "The networks, counted from the built models.", built)

# %% [markdown]
# The text gives the shapes of the largest networks alone, and we scale all dimensions by one factor
# for the others. It leaves two more things open, and **we do not know what the author chose**. Our
# *usual reading* is this:
#
# - There are 0.8 examples for each input, as in Chapters 1 and 2.
# - The student's weights start within $\pm s/\sqrt{N}$. We call $s$ the *start scale*, and draw the
#   student like its teacher, with $s = d$.
#
# Both turn out to matter, so we vary both. What the text does state about its tasks checks out:

# %% tags=["hide-input"]
caption = """The activation's slope where the outer 5% of its arguments begin. The text takes two
standard deviations for that point. The last two columns take exactly 5%, of a normal distribution
and of a 300k network's arguments."""
chapter.table("table_4_a", tables.tail_slopes(), caption)

# %% [markdown]
# The slopes at two standard deviations round to the printed ones.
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
# With Brent's search, float64 descends and float32 stops where it began. That is the stall. The
# *Wolfe search*, which also uses the slope, descends in float32 too.
#
# ## The published figures
#
# The dissertation plots CG in both precisions against RMSprop, on its largest networks. We draw the
# same, first from the usual start. A cross marks a run that ended before its budget.

# %%
from secondorder.report import style
from secondorder.studies.precision import tables

runs = chapter.runs  # the study's records, as data frames
STROKES = {"float32": {"linestyle": "--"}, "float64": {"linewidth": 4, "alpha": 0.35}}


def show(name, curves, caption, chaotic=("step", "equivalent_epochs")):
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
    chapter.figure(name, figure, caption, alt, curves, unchecked=chaotic)


# %%
show("figure_4_1", tables.published_panels(runs, d=2), "Moderate nonlinearity, on one seed.")

# %% tags=["hide-input"]
lead = tables.ratio(easy, tables.RMS32, tables.CG64).value
chapter.conclude(
    f"""With one layer we see what the dissertation saw. CG falls along a straight line, and in
    float64 it ends {unchecked(f"{math.log10(lead):.0f}")} orders of magnitude below RMSprop. In
    float32 it keeps pace until rounding hides its progress. With five layers, CG leads by little,
    as published. But float32 does not stall: the two precisions lie on top of each other.""",
    {"4.b": "partly", "4.d": "depends"},
    provided=lead > 1e5,
)

# %%
show("figure_4_2", tables.published_panels(runs, d=4), "Strong nonlinearity, on one seed.")

# %% [markdown]
# With strong nonlinearity, CG still wins clearly with one layer and hardly with five, as published.
# Again there is no stall. Now we change nothing but the scale of the start.

# %%
caption = "Five layers from the usual start and from a small one, on one seed."
show("figure_4_1b", tables.both_starts(runs, d=2), f"Moderate nonlinearity. {caption}")
show("figure_4_2b", tables.both_starts(runs, d=4), f"Strong nonlinearity. {caption}")

# %% tags=["hide-input"]
small = tables.largest(runs["small start"])
single, double = (select(small, **arm).set_index("d") for arm in (tables.CG32, tables.CG64))
chapter.conclude(
    f"""The right panels are what the dissertation describes. The float32 run is a single cross at
    the initial error, and the float64 run goes on to the end of its budget. With $d = 2$ it ends
    {unchecked(number(1 / double["error"][2], 1))} times lower, where the text reports two orders of
    magnitude. With $d = 4$ it leaves {unchecked(f"{double['error'][4]:.0%}")} of the variance, and
    the text about 10%. [Table 4.G](#table_4_g) repeats the stall on more seeds.""",
    {"4.c": "depends"},
    provided=(single["iterations"] < 5).all() and (double["stop"] == "BUDGET").all(),
)

# %% [markdown]
# ### The numbers

# %% tags=["hide-input"]
shown, numbers = tables.final_errors(runs["compared"])
seeds_at = runs["compared"].groupby("size", sort=False)["seed"].nunique()
caption = f"""Final errors from the usual start, recomputed in float64. Geometric means over seeds:
{", ".join(f"{n} at {size}" for size, n in seeds_at.items())}."""
chapter.table("table_4_b", shown, caption, numbers)
chapter.conclude(
    """Precision makes a large difference only in the first row of each size, where float32 meets
    its floor. The text finds that gap only on large networks, and we find it at every size. To
    RMSprop, precision makes no difference at all.""",
    {"4.a": "holds", "4.b": "partly", "4.h": "holds"},
)

# %% tags=["hide-input"]
caption = """The numbers that Sections 4.5 and 4.6 state. Ours are from the usual start, and for CG
on five layers also from the small one."""
chapter.table("table_4_c", tables.stated_numbers(runs), caption)

# %% [markdown]
# We match the errors with one and two layers, and roughly how CG and RMSprop compare on the deeper
# networks. With one layer and $d = 2$, our CG gets much further than the author's. With five
# layers, the usual start gives neither the stall nor the tenth of the variance that is left, and
# the small start gives both. That makes a small start a good guess at what the author did. It
# remains a guess: at 30k no single reading gives all his numbers, as [Table 4.I](#table_4_i) shows.
#
# ## Verdicts
#
# A claim that names no size is judged at the largest size that we ran. That has one seed, so it
# takes its interval from the spread between seeds at 30k. A verdict *depends* where another reading
# of the start or of the examples reverses it. Those readings were tried at 30k.

# %% tags=["hide-input"]
chapter.verdicts()

# %% [markdown]
# ## Why float32 stalls
#
# ### Where it happens
#
# We run the first five iterations over depth, start scale and precision, and count a stall where
# the search gives up.

# %% tags=["hide-input"]
starts = stall.first_iterations(runs)
shown, numbers = stall.stall_map(starts)
caption = "The seeds on which CG with Brent's search stalls within five iterations."
chapter.table("table_4_g", shown, caption, numbers)
stalled = starts[starts["stalled"]]
chapter.conclude(
    f"""A stall needs all three of float32, five layers and a start scale of
    {stalled["start_scale"].max():g} or less. The larger the network, the more surely it stalls at
    that scale.""",
    {"4.c": "depends"},
    provided=set(stalled["layers"]) == {5} and set(stalled["dtype"]) == {"float32"},
)

# %% [markdown]
# ### What the search sees
#
# Each layer with small weights shrinks the signal. After five of them the gradient is tiny. The
# search first tries a step of one times that gradient, and asks whether the loss fell. The figure
# follows such a line from the usual start, where all is still well.

# %%
from secondorder.studies.precision import stall

size = runs["cures"]["size"].iloc[-1]
gains = stall.search_line(size)
figure, axis = plt.subplots()
axis.plot(gains["float64"], color=style.BLACK, label="float64")
axis.plot(gains["float32"], "o", color=style.BLUE, markersize=4, label="float32")
axis.plot(gains["float32, running sum"], "x", color=style.VERMILION, label="float32, running sum")
axis.axvline(1, color=style.GREY, linestyle=":", label="first trial step")
axis.set_yscale("symlog", linthresh=1e-8)
axis.set(xscale="log", ylim=(-1e-5, 1), yticks=[-1e-6, 0, 1e-6, 1e-4, 1e-2, 1])
axis.set(xlabel="step along the negative gradient", ylabel="relative decrease of the loss")
axis.legend()
caption = f"""The decrease that each precision sees along the first search line of {size}-5h with
d = 2. The running sum adds the squared errors one by one, as a plain C loop would."""
alt = "float32 follows float64 for long steps, and shows only zero or noise for short ones."
rounded = ["float32", "float32, running sum"]
chapter.figure("figure_4_a", figure, caption, alt, gains, unchecked=rounded)

# %% [markdown]
# Below a decrease of about $10^{-7}$, which is float32's *epsilon*, the dots leave the line. There
# the search compares rounding errors. From the usual start, the first trial step is far from that
# region. A small start moves the whole line down, and that gives a prediction: the search stalls
# when its first trial lowers the loss by less than one epsilon.

# %%
import seaborn as sns

single = stall.first_iterations(runs).query("dtype == 'float32'")
single["outcome"] = single["stalled"].map({True: "stalls", False: "goes on"})
looks = {"hue": "outcome", "style": "outcome", "s": 45, "alpha": 0.7}
axis = sns.scatterplot(single, x="epsilons", y="left", **looks)
axis.axvline(1, color=style.GREY, linestyle=":")
axis.set(xscale="log", xlabel="decrease at the first trial step, in float32 epsilons")
axis.set(ylabel="share of the error left")
caption = "What five float32 iterations leave of the error, over the predictor. One point a run."
alt = "The runs that stall all lie left of one epsilon, and leave the whole error."
columns = ["size", "layers", "d", "seed", "start_scale", "epsilons", "stalled", "left", "key"]
chapter.figure("figure_4_c", axis, caption, alt, single[columns])

# %% tags=["hide-input"]
wrong = single[(single["epsilons"] < 1) != single["stalled"]]
chapter.conclude(
    f"""The prediction is right for {len(single) - len(wrong)} of {len(single)} runs. No run stalls
    to the right of the line. The exceptions lie just left of it, where a lucky rounding lets the
    search go on.""",
    {"4.n": "holds"},
    provided=not wrong["stalled"].any() and (wrong["epsilons"] > 0.01).all(),
)

# %% [markdown]
# ### Three cures
#
# If that is the cause, the stall should go without any more digits. We try a first step that is
# scaled to the gradient's length, the Wolfe search, and the preconditioned CG (PCG) of
# [Chapter 6](06_beyond.ipynb). All three run in float32. In this chapter PCG has no limit on its
# steps, like the other methods.

# %% tags=["hide-input"]
shown, numbers = stall.cure_table(runs["cures"])
caption = f"""Errors after {runs["cures"]["budget"].max()} equivalent epochs on five layers with
d = 4, from starts that stall. Geometric means over {runs["cures"]["seed"].nunique()} seeds."""
chapter.table("table_4_h", shown, caption, numbers, unchecked=[*shown, "error"])
chapter.conclude(
    """The first column never moves. The Wolfe search and PCG never stall, and both get further than
    Brent's search does in float64. A scaled first step cures most runs, but not all from the
    smallest start. So the stall is a fault of the search, and not of the gradient's precision. The
    author's C code is not available, so we cannot tell whether this is what he met.""",
    {"4.o": "partly"},
    provided=numbers.query("arm in ('the Wolfe search', 'PCG')")["stalled"].sum() == 0,
)

# %% [markdown]
# ### What does not cause it
#
# The text gives its search's tolerance, 0.1, but neither its first step nor how the loss was added
# up. The next two tables vary all three from the usual start. The undivided *sum* of squares has a
# gradient that is larger by the number of targets, which acts like a longer first step.

# %% tags=["hide-input"]
shown, numbers = stall.brackets(runs["stall"])
caption = f"""The share of the error that five iterations leave, with five layers at the size
{runs["stall"]["size"].iloc[0]} on one seed. A star marks a failed search that a restart
survived."""
chapter.table("table_4_d", shown, caption, numbers, unchecked=["running"])

# %% tags=["hide-input"]
shown, numbers = stall.tolerances(runs["stall"], runs["opening"])
caption = "The first five float32 iterations over tolerance and size, with a first step of 1."
chapter.table("table_4_e", shown, caption, numbers)
varied = select(runs["stall"], stop="NO_PROGRESS")
chapter.conclude(
    """Neither the tolerance, nor the size, nor the kind of sum brings on a stall. Only an absurdly
    short first step does, and for the same reason as a small start: the trial is too small to
    see.""",
    provided=len(varied) > 0 and varied["first_step"].max() <= 1e-6,
)

# %% [markdown]
# ## How much the open settings matter
#
# Here are whole runs under each reading of the start and of the examples.

# %% tags=["hide-input"]
settings = runs["settings"]
shown, numbers = tables.over_readings(settings)
basis = f"at {settings['size'].iloc[0]}. Geometric means over {settings['seed'].nunique()} seeds."
chapter.table("table_4_i", shown, f"Final errors of float64 CG and of RMSprop {basis}", numbers)
chapter.conclude(
    """Read down the first column. CG's tiny errors, and with them its lead of many orders of
    magnitude, need fewer examples than inputs and a start that is not small. The author reports
    such errors, so he probably had both. But it takes a small start to get his stall, and a small
    start or more examples to get near his 10% in the last column. With more examples than inputs,
    as most real problems have, this CG and RMSprop end about level.""",
    {"4.d": "depends", "4.f": "depends", "4.m": "depends"},
)

# %% [markdown]
# The text leaves SGD out of its figures, as several orders of magnitude worse.

# %% tags=["hide-input"]
shown, numbers = tables.against_sgd(runs)
chapter.table(
    "table_4_j", shown, f"Final errors of SGD and of the plotted methods {basis}", numbers
)
chapter.conclude(
    """SGD is last on every task. With one layer it is orders of magnitude behind. With five layers
    and strong nonlinearity no method does well, and at SGD's better rate the gap is under ten.""",
    {"4.l": "partly"},
)

# %% [markdown]
# ## A better method, or more digits?
#
# Slopes stay accurate after differences of the loss have drowned in rounding. So the Wolfe search
# should also help from the usual start. All runs have the same budget in equivalent epochs, which
# leaves out the time that PCG spends on its preconditioner.

# %% tags=["hide-input"]
rivals = tables.rivals(runs)
shown, numbers = tables.final_errors(rivals)
chapter.table("table_4_f", shown, "Final errors at equal cost.", numbers, unchecked=["PCG"])
ends = values(summarize(rivals, "error", *tables.TASK, "method", "dtype")).unstack([3, 4])
gain = (ends["cg-brent", "float64"] / ends["pcg", "float32"]).dropna()
chapter.conclude(
    f"""PCG in float32 ends below the dissertation's float64 CG on {(gain > 1).sum()} of these
    {len(gain)} tasks. It loses only where the error falls below float32's floor. On the deep tasks,
    a better method is worth more than more digits.""",
    provided=(ends["cg-brent", "float64"][gain.index[gain < 1]] < 1e-12).all(),
)

# %%
hardest = tables.hardest_task(runs)
curves = tables.at_equal_epochs(tables.convergence(runs, hardest), hardest["budget"].max())
curves["panel"] = curves["size"] + "-5h, d = 4"
show("figure_4_b", curves, "Every method on the hardest task, on one seed.", chaotic=["loss"])

# %% tags=["hide-input"]
best = values(summarize(hardest, "error", "method", "dtype")).min()
chapter.conclude(
    f"""The text calls this task unsolvable. Our methods descend sooner, but from this start the
    best still leaves {unchecked(f"{best:.0%}")} of the variance, where the least possible is zero.
    PCG does better from a small start, as [Table 4.H](#table_4_h) shows.""",
    provided=best > 0.01 and select(runs["cures"], method="pcg")["error"].min() < best / 2,
)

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
# The `paper` scale runs every task at the sizes 1mio and 4mio too. If you set any of this chapter's
# own parameters, the `book` scale leaves out its long runs. The last command asks a question of
# your own, with two examples an input.
#
# ```console
# secondorder run precision --scale paper --dry-run
# secondorder build 04_precision -p sizes 30k
# secondorder build 04_precision --scale quick -p examples_per_input 2 -p budget 600
# ```

# %% tags=["hide-input"]
chapter.cost()

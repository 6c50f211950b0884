# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 5. Deep networks, made shallow
#
# Take the layers of a residual network and put them side by side instead of one after another. Does
# it still learn as well? Chapter 5 of the dissertation {cite:p}`bermeitinger2024` finds that it
# does, on the handwritten digits of MNIST and the small photographs of CIFAR-10. It first appeared
# as [a paper of its own](https://doi.org/10.5220/0012203800003598).

# %% tags=["parameters"]
scale = "quick"  # quick, book or paper
fresh = False  # ignore the shipped records
results_dir = None
output_dir = None  # a folder for the tables, figures and verdicts
workers = None
scheduler = None
data_dir = None  # the folder with the image data
datasets = None  # out of mnist, cifar10
parts = None  # out of depth, filters, ratio (Figures 5.3 to 5.5), table (Table 5.2), between, cg
seeds = None  # a number of seeds, or a list of them
epochs = None  # passes over the training images
examples = None  # the number of training images
# Each of the following makes a variation, which gives no verdict on the dissertation.
kernel = None  # the kernel's side, from 1 to 32
activation = None  # relu or sigmoid
rate = None  # RMSprop's learning rate, above 0

# %% tags=["hide-input"]
from secondorder.publishing.chapter import Chapter, say
from secondorder.report.stats import select
from secondorder.studies.shallow import grid, tables

chapter = Chapter("shallow", globals())
chapter.answer(
    """**In the networks that we have trained, the layers do about as well side by side as in a
    stack, and better where the stack overfits.** With one filter the two end level on CIFAR-10,
    while on MNIST each leads at some depths. With more filters the stack usually fits the training
    images better and new images worse, as the dissertation reports.""",
    {"5.a": "partly", "5.b": "partly", "5.c": "holds"},
)

# %% [markdown]
# ## The idea
#
# A *residual* layer adds its output to its input: it turns $x$ into $x + L_i x$, where $L_i$ is
# what layer number $i$ computes. If the $L_i$ are linear, a stack of $C$ such layers multiplies
# out (the text's Eq. 5.6), with $I$ for the identity and $y$ for the stack's output:
#
# $$
# \begin{aligned}
# y &= (I + L_C) \cdots (I + L_1)\, x \\
#   &= x + \sum_i L_i x + \sum_{j > i} L_j L_i x + \dots
# \end{aligned}
# $$ (expansion)
#
# This is also why residual connections keep gradients alive. On its way back through a plain
# stack, the gradient is multiplied by each layer's matrix of derivatives. If each halves it, twenty
# layers leave a millionth. In a residual stack each factor is $I$ plus that matrix, so the product
# starts with the term $I$, which carries the gradient to every layer at full size.
#
# The first two terms of the expansion describe a network in which every layer sees the input
# itself. We call that the *parallel* layout, and the stack the *sequential* one. Both have the same
# parameters. Here each layer is a convolution with $F$ *filters*, or output channels, and a square
# *kernel* of weights.

# %% tags=["hide-input"]
from secondorder.models.residual import Residual
from secondorder.report import diagram, style

for name, layout in (("figure_5_1", "sequential"), ("figure_5_2", "parallel")):
    blocks = diagram.layer_table(Residual(layout, 4, filters=8, kernel=16).build())
    chapter.figure(
        name,
        diagram.draw(blocks, style.LAYOUT_COLORS[layout]),
        f"The {layout} layout with four convolutions of eight filters, drawn from the built "
        f"model: {blocks['parameters'].sum():,} parameters.",
        f"Block diagram of the {layout} residual network.",
        blocks,
    )

# %% [markdown]
# In both diagrams, *map* gives each pixel $F$ channels and *classes* is a dense layer with ten
# outputs. Only the wiring between them differs.
#
# How much do the dropped terms matter? We apply four linear convolutions to a real digit, and add
# up the products of each length, or *order*. `so.SpectralConv2D` is Keras' `Conv2D` computed in the
# frequency domain, which makes 16 × 16 kernels affordable on a CPU.

# %%
import itertools

import numpy as np

import secondorder as so
from secondorder.data import images
from secondorder.models.residual import Residual

digit = images.load("digits", (1, 1), 32, None).train.pictures / 255
linear = [so.SpectralConv2D(1, 16, use_bias=False, dtype="float64") for _ in range(4)]
for layer, start in zip(linear, Residual("parallel", 4, 1, 16).start(0)[2:-2:2], strict=True):
    layer.build(digit.shape)
    layer.set_weights([start])

terms = [np.zeros_like(digit) for _ in range(5)]
for order in range(5):
    for chosen in itertools.combinations(linear, order):
        z = digit
        for layer in chosen:
            z = layer(z).numpy()
        terms[order] += z

# %% [markdown]
# Then we shrink the weights by a factor, and compare each partial sum with the true stack.

# %%
import pandas as pd
import seaborn as sns

rows = []
for factor in np.geomspace(0.01, 1, 9):
    stack = digit
    for layer in linear:
        stack = stack + factor * layer(stack).numpy()
    sums = np.cumsum([factor**order * term for order, term in enumerate(terms)], axis=0)
    assert np.allclose(sums[4], stack)  # with all its terms, the expansion is exact
    rows.append([factor, *(np.linalg.norm(stack - s) / np.linalg.norm(stack) for s in sums[:4])])
errors = pd.DataFrame(rows, columns=["factor", *(f"order {order}" for order in range(4))])

axis = sns.lineplot(errors.set_index("factor"), markers=True, dashes=False)
axis.set(xscale="log", yscale="log", xlabel="factor on the weights", ylabel="relative error")
chapter.figure(
    "figure_5_a",
    axis,
    "The error of the expansion up to each order. Order 1 is the parallel layout.",
    "Four rising lines on logarithmic axes, steeper for higher orders.",
    errors,
)

# %% tags=["hide-input"]
say(
    f"""The truncation is good for small weights only. At the real starting weights, on the right,
    the parallel layout misses the stack by {errors["order 1"].iloc[-1]:.0%}. So the two do not
    compute the same function from the same weights, and the text does not say that they do. Its
    claim is that they *train* to the same loss."""
)

# %% [markdown]
# ## One pair of networks
#
# We build both layouts for digits of 8 × 8 pixels. They differ in one line.

# %% tags=["experiment"]
import keras
from keras import layers


def network(layout, depth=4, filters=4, kernel=4):
    image = keras.Input((8, 8, 1))
    z = mapped = layers.Dense(filters)(image)
    for _ in range(depth):
        seen = z if layout == "sequential" else mapped
        z = z + layers.Conv2D(filters, kernel, padding="same", activation="relu")(seen)
    return keras.Model(image, layers.Dense(10)(layers.Flatten()(z)))


# %% [markdown]
# As in the dissertation, both start from the same weights and see the same unshuffled batches,
# under RMSprop at the rate 0.0001. The loss is the *cross-entropy*: minus the logarithm of the
# probability that the network gives to the right class. Guessing among ten classes scores 2.30.
# The *validation* loss is measured on images that the network never trains on.

# %% tags=["experiment"]
import pandas as pd

from secondorder.data import images
from secondorder.models.residual import Residual

digits = images.load("digits", (3750, 1000), side=8, data_dir=None)
x, y = digits.train.pictures / 255, digits.train.labels
held_out = digits.test.pictures / 255, digits.test.labels

histories = {}
for layout in ("sequential", "parallel"):
    model = network(layout)
    model.set_weights(Residual(layout, 4, 4, 4, side=8).start(seed=0))
    cross_entropy = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.RMSprop(1e-4), cross_entropy, jit_compile=False)
    fitted = model.fit(x, y, 32, epochs=3, shuffle=False, validation_data=held_out, verbose=0)
    histories[layout] = pd.DataFrame(fitted.history, index=range(1, 4))

# %% tags=["experiment"]
import matplotlib.pyplot as plt
import seaborn as sns

history = pd.concat(histories, names=["layout", "epoch"]).reset_index()
palette = {"sequential": "#D55E00", "parallel": "#0072B2"}
axis = sns.lineplot(history, x="epoch", y="val_loss", hue="layout", palette=palette, marker="o")
axis.set(ylabel="validation loss", xticks=range(1, 4))
plt.show()

# %% [markdown]
# After three passes over the images, or *epochs*, both networks are still learning, and the lead of
# one says little. The dissertation compares them after 100.
#
# ## The published figures
#
# The full experiment has images of 32 × 32 pixels, kernels of 16 × 16 and batches of 512. It trains
# on all 60,000 digits or all 50,000 photographs, and so do we. The text does not name the figures'
# activation; we use ReLU. It prints no numbers for its curves, so the curves below are ours. A grey
# band marks a size that is recorded in neither layout. If only one layout lacks it, that layout has
# no point there. Where a figure has several seeds, its lines show their mean, and the bars their
# range.

# %%
import matplotlib.pyplot as plt

from secondorder.report import style


def plot(losses, x, ticks, label):
    panels = sns.relplot(
        losses,
        x=x,
        y="loss",
        hue=list(losses["layout"]),
        style=list(losses["images"]),
        col=losses["dataset"].map(images.NAMES),
        **{"kind": "line", "markers": True, "height": 3.4, "aspect": 1.1},
        errorbar=("pi", 100),
        err_style="bars",
        err_kws={"capsize": 3, "elinewidth": 0.6, "capthick": 0.6},
        palette=style.LAYOUT_COLORS,
        facet_kws={"sharey": False},
    )
    return label_axes(panels, losses, x, ticks, label)


# %% tags=["hide-input"]
def label_axes(panels, losses, x, ticks, label):
    half_step = (ticks[1] / ticks[0]) ** 0.5
    for name, axis in panels.axes_dict.items():
        drawn = losses[losses["dataset"].map(images.NAMES) == name]
        for tick in set(ticks) - set(drawn[x]):
            axis.axvspan(tick / half_step, tick * half_step, color="0.92", linewidth=0, zorder=0)
    panels.set(xscale="log", xlim=(ticks[0] / half_step, ticks[-1] * half_step))
    names = [f"1/{1 / tick:g}" if x == "ratio" and tick < 1 else f"{tick:g}" for tick in ticks]
    panels.set(xticks=ticks, xticklabels=names).tick_params(which="minor", bottom=False)
    panels.set_titles("{col_name}").set_axis_labels(label, "cross-entropy")
    style.legend(panels, columns=2)
    return panels


# %% tags=["hide-input"]
def show(name, part, label, caption):
    runs = tables.common_seeds(chapter.runs[part])
    if len(runs):
        planned = pd.DataFrame(grid.USUAL | network for network in grid.FIGURES[part])
        ticks = list(planned.assign(ratio=planned["depth"] / planned["filters"])[part])
        alt = f"Training and validation loss of both layouts over the {label}."
        losses = tables.losses(runs)
        chapter.figure(name, plot(losses, part, ticks, label), caption, alt, losses)
    whole = tables.whole_panels(runs, part)
    if not chapter.parameters.quick and (whole.empty or len(whole) < len(runs)):
        chapter.not_run(f"some networks of {tables.ITEMS[part]}", scale="paper", parts=[part])


show("figure_5_3", "depth", "number of layers C", "Loss over depth, with one filter.")

# %% tags=["hide-input"]
if len(ratios := tables.pairs(chapter.runs["depth"])):
    seeds = ratios.groupby(["dataset", "depth"])["val_loss"]
    apart = (seeds.mean() - 1).abs().groupby("dataset").max()
    loss = chapter.runs["depth"].groupby(["dataset", "layout", "depth"])["val_loss"]
    spread = (loss.max() / loss.min() - 1).groupby("dataset").max()
    chapter.conclude(
        f"""On the whole, more layers help both layouts, as the dissertation reports. On CIFAR-10
        their mean validation losses differ by at most {apart.min():.0%}, while the seed alone
        changes a network's loss by up to {spread.min():.0%}. On MNIST the winner depends on the
        depth. On every seed, the stack is ahead with two or four layers, and the parallel layout
        with 32. So we cannot confirm the text's slight overall lead for the parallel layout.""",
        {"5.g": "undecided"},
        provided=apart.idxmin() == spread.idxmin() == "cifar10"
        and min(seeds.min().get(("mnist", depth), 0) for depth in (2, 4)) > 1
        and seeds.max().get(("mnist", 32), 1) < 1,
    )

# %% [markdown]
# One filter leaves the networks too few parameters to overfit. The *determination ratio*
# $Q = MK/P$ of [Chapter 3](03_attention.ipynb) measures that: it sets $M$ outputs on each of $K$
# training images against $P$ parameters. Below $Q = 1$ a network has enough parameters to learn its
# images by heart.

# %% tags=["hide-input"]
built = tables.table_5_1()
columns = {
    "n_filters": ("", "filters"),
    "n_parameters_printed": ("parameters", "printed"),
    "n_parameters_mnist": ("parameters", "ours"),
    "printed_q_mnist": ("Q, MNIST", "printed"),
    "q_mnist": ("Q, MNIST", "ours"),
    "printed_q_cifar10": ("Q, CIFAR-10", "printed"),
    "q_cifar10": ("Q, CIFAR-10", "ours"),
}
digits_kept = built.apply(lambda c: c.map("{:.3f}".format) if c.dtype == float else c)
shown = pd.DataFrame({heading: digits_kept[name] for name, heading in columns.items()})
chapter.table("table_5_1", shown, "Determination ratios with 16 layers.", built)

# %% [markdown]
# Our networks have the printed ratios, except that the printed last row is cut off and not rounded.
# $Q$ falls below 1 between 8 and 16 filters. The dissertation finds that on CIFAR-10 the validation
# loss rises from four filters on, and most of all in the sequential layout.

# %% tags=["hide-input"]
show("figure_5_4", "filters", "number of filters F", "Loss over the filters, with 16 layers.")

# %% tags=["hide-input"]
by_filters = tables.whole_panels(chapter.runs["filters"], "filters")
if len(widened := select(by_filters, dataset="cifar10")):
    mean = widened.groupby(["layout", "filters"])[["val_loss", "val_accuracy"]].mean()
    stacked, beside = mean.loc["sequential"], mean.loc["parallel", "val_loss"]
    chapter.conclude(
        f"""On CIFAR-10, our stack starts to overfit where the dissertation's does. From four
        filters to eight, its validation loss rises from {stacked.loc[4, "val_loss"]:.2f} to
        {stacked.loc[8, "val_loss"]:.2f}, which is worse than guessing. It still classifies
        {stacked.loc[8, "val_accuracy"]:.0%} of the new images correctly, as it did before, but it
        has become very sure of its wrong answers. The parallel layout has the same parameters, yet
        it improves up to eight filters and only turns when $Q$ falls below 1. With 32 filters its
        loss is {beside[32]:.2f}, against the stack's {stacked.loc[32, "val_loss"]:.2f}. So $Q$
        alone does not say where overfitting begins. The author puts the same lead in his runs down
        to chance in the underdetermined parameters, and one seed cannot rule that out.""",
        {"5.c": "holds"},
        provided=stacked["val_loss"].idxmin() == 4
        and stacked.loc[8, "val_loss"] > 2.31
        and np.ptp(stacked.loc[[4, 8], "val_accuracy"]) < 0.01
        and beside.idxmin() == 8
        and widened["seed"].nunique() == 1,
    )

# %% tags=["hide-input"]
if len(widened := select(by_filters, dataset="mnist")):
    ends = widened.pivot_table([*tables.LOSSES, "running_loss"], "filters", "layout")
    stacked, beside = (ends.xs(layout, axis=1, level=1) for layout in ("sequential", "parallel"))
    chapter.conclude(
        f"""On MNIST, both layouts know their training images by heart from eight filters on. Their
        validation losses stay between {ends["val_loss"].min(axis=None):.2f} and
        {ends["val_loss"].max(axis=None):.2f} without a clear trend, and the text too finds them
        hard to interpret. With two and four filters our stack ends with the higher training loss,
        against the dissertation's finding. But at a constant rate the loss jumps from step to step,
        and those stacks stopped at bad moments. Averaged over the last epoch, the stack's training
        loss is the lower one at every width.""",
        provided=ends.loc[8:, "train_loss"].max(axis=None) < 1e-3
        and (stacked > beside).loc[[2, 4], "train_loss"].all()
        and (stacked < beside)["running_loss"].all(),
    )

# %% [markdown]
# The next figure trades layers for filters. In the dissertation both losses rise from left to
# right. That cannot separate depth from size, as the author notes: the networks on the left have
# about 32 times the parameters of those on the right.

# %% tags=["hide-input"]
show("figure_5_5", "ratio", "ratio of layers to filters C/F", "Loss over C/F, with C × F = 32.")

# %% tags=["hide-input"]
by_ratio = tables.whole_panels(chapter.runs["ratio"], "ratio")
if len(traded := select(by_ratio, dataset="cifar10")):
    both = tables.pairs(traded).groupby("depth")[list(tables.LOSSES)].mean()
    few, lowest = both.loc[[2, 4]], traded.groupby(["layout", "depth"])["val_loss"].mean().idxmin()
    chapter.conclude(
        f"""On CIFAR-10 our curves have the shape that the text describes. With two or four layers,
        the parallel layout's training loss is about {few["train_loss"].mean() - 1:.0%} above the
        stack's. Yet its validation loss is {1 - both["val_loss"].min():.0%} lower with two layers,
        and about level with more. The validation loss does not rise all the way, though. The widest
        network has more parameters than its images support, and the lowest loss belongs to two
        parallel layers of 16 filters.""",
        provided=few["train_loss"].between(1.25, 1.35).all()
        and both["val_loss"].idxmin() == 2
        and both.loc[4:, "val_loss"].between(0.95, 1.05).all()
        and lowest == ("parallel", 2),
    )

# %% tags=["hide-input"]
if len(traded := select(by_ratio, dataset="mnist")):
    both = tables.pairs(traded).groupby("depth")[list(tables.LOSSES)].mean()
    leads = tables.pairs(traded).query("depth in (2, 8, 16, 32)")["val_loss"] < 1
    deep = select(traded, layout="sequential", depth=16)
    jumps = deep["train_loss"] / deep["running_loss"]
    chapter.conclude(
        f"""On MNIST the wide networks learn their training images by heart, so the training loss
        rises by orders of magnitude from left to right. The validation loss hardly follows, and in
        the parallel layout it shows no clear trend. Here the layouts do not tie. With two layers,
        and from eight on, the parallel one does better on new images on every seed. With 16 it has
        only {both.loc[16, "val_loss"]:.0%} of the stack's loss. Some of that lead may come from
        where an epoch ends, because on every seed that stack stops with at least {jumps.min():.1f}
        times its mean training loss of the last epoch.""",
        {"5.a": "partly", "5.d": "partly"},
        provided=both["val_loss"].idxmin() == 16 and leads.all() and jumps.min() > 2,
    )

# %% [markdown]
# ## The published table
#
# Table 5.2 averages over a grid of 6,912 runs, which took 79 days on GPUs. It also varies the
# kernel, the activation and the learning rate. The text counts five of its eight validation losses
# as wins for the parallel layout. That is about what tossing a coin would give, so we do not judge
# it.

# %% tags=["hide-input"]
means = tables.table_5_2(in_table := chapter.runs["table"])
counted, ends = means["runs"].sum(), zip(means["q_lower"], means["q_upper"], strict=True)
shown = {
    ("", "data"): means["dataset"].map(images.NAMES),
    ("", "layout"): means["layout"],
    ("", "Q"): [f"{low:g} to {high:g}".replace("inf", "∞") for low, high in ends],
}
for column, split in tables.LOSSES.items():
    shown[split, "printed"] = means[f"printed_{column}"].map("{:.5f}".format, na_action="ignore")
    shown[split, "ours"] = means[column]
chapter.table(
    "table_5_2",
    pd.DataFrame(shown | {("", "our runs"): means["runs"]}),
    f"Mean losses in each interval of Q. Ours are over {counted:,} of the 6,912 runs.",
    means.assign(dataset=means["dataset"].str.upper()).rename(columns={"layout": "architecture"}),
)

# %% tags=["hide-input"]
averaged = tables.common_seeds(in_table)
caption = "The settings of Table 5.2, with the number of our runs at each value."
chapter.table("table_5_a", tables.coverage(averaged), caption, runs=averaged)

# %% tags=["hide-input"]
if len(ours := means.dropna(subset=["val_loss", "printed_val_loss"])):
    relative = ours["val_loss"] / ours["printed_val_loss"]
    chapter.conclude(
        f"""Our validation losses are {relative.min():.2f} to {relative.max():.2f} times the printed
        ones. Ours come from a corner of the grid, so a closer match would be luck.""",
        provided=counted < 691,
    )

# %% tags=["hide-input"]
if len(loose := select(ours, dataset="cifar10", q_lower=0)) == 2:
    stacked, beside = (select(loose, layout=name).iloc[0] for name in ("sequential", "parallel"))
    chapter.conclude(
        f"""The table's largest difference between the layouts is on CIFAR-10 below $Q = 1$. Our
        networks show it too. The stack's validation loss is
        {stacked["val_loss"] / beside["val_loss"]:.1f} times that of the parallel layout, against
        {stacked["printed_val_loss"] / beside["printed_val_loss"]:.1f} times in print, while its
        training loss is the lower one.""",
        provided=stacked["val_loss"] > 1.25 * beside["val_loss"]
        and stacked["train_loss"] < beside["train_loss"]
        and stacked["runs"] == beside["runs"],
    )

# %% [markdown]
# ## Do the learning rate and the kernel matter?
#
# The text reports that its four rates had only a marginal effect on the results. That can mean the
# losses, or the comparison of the layouts.

# %% tags=["hide-input"]
if len(rated := tables.at_every(in_table, "rate")):
    chapter.figure(
        "figure_5_b",
        plot(losses := tables.losses(rated), "rate", sorted(grid.TABLE["rate"]), "learning rate"),
        "Loss over the learning rate, for the networks that have all four rates.",
        "Training and validation loss of both layouts over four learning rates.",
        losses,
    )
    level = rated.groupby(["dataset", "rate"])["val_loss"].mean().groupby("dataset")
    span = level.max() / level.min()
    ratio = tables.pairs(rated).groupby("dataset")["val_loss"].agg(["min", "max"])
    chapter.conclude(
        f"""We have all four rates for two layers of one filter. On MNIST the rate does change the
        loss: the worst gives {span.max():.1f} times the validation loss of the best. On CIFAR-10
        the layouts stay level at every rate. On MNIST the parallel loss ranges from
        {ratio["min"].min():.1f} to {ratio["max"].max():.1f} times the stack's, but so much of that
        is due to the seed that we cannot tell whether the rate has a part in it.""",
        {"5.e": "fails", "5.h": "undecided"},
        provided=span.idxmax() == "mnist"
        and len(rated.groupby(["depth", "filters"])) == 1
        and ratio.reindex(["cifar10"]).stack().between(0.95, 1.05).all(),
    )

# %% [markdown]
# The figures have the largest of six kernels. The text found that it classifies best on average,
# although not significantly so.

# %% tags=["hide-input"]
if len(sized := tables.at_every(in_table, "kernel")):
    chapter.table(
        "table_5_b",
        tables.kernels(sized),
        "Validation loss with each kernel, for the networks that have all six kernels. Each "
        "is the geometric mean of the two layouts.",
    )

# %% tags=["hide-input"]
if len(usual := select(sized, depth=2, activation="relu", rate=grid.RATE)):
    loss = tables.kernels(usual).set_index(["data", "filters"]).filter(like="×")
    relative = loss.div(loss["16 × 16"], axis=0)
    if ("MNIST", 4) in relative.index:
        wider = relative.loc["MNIST", 4]
        chapter.conclude(
            f"""With one filter the largest kernel is indeed the best, and on MNIST by far. With
            four filters the author is nearer the mark: all kernels from 4 × 4 up end close
            together. But the two smallest still leave {wider.iloc[:2].min():.1f} to
            {wider.iloc[:2].max():.1f} times the loss of the largest. All this is on one seed, and
            deeper networks may make up for a small kernel.""",
            {"5.i": "fails"},
            provided=(relative.query("filters == 1").min(axis=1) == 1).all()
            and wider.iloc[2:].between(0.8, 1.2).all(),
        )

# %% [markdown]
# ## Why do the layouts tie?
#
# The dissertation comes to the parallel layout by dropping the products from the expansion. Perhaps
# the layouts tie because a trained stack makes little use of those products. To find out, we let
# layer $i$ see the input plus a share $\lambda$ of the earlier layers' outputs $o_j$:
#
# $$
# o_i = L_i \Big( x + \lambda \sum_{j < i} o_j \Big) , \qquad y = x + \sum_i o_i .
# $$ (coupling)
#
# So $\lambda = 0$ is the parallel layout, and $\lambda = 1$ the sequential one. We train at each
# $\lambda$. Then we keep the weights, set $\lambda$ to 0, and measure the loss again.


# %% tags=["hide-input"]
def plot_couplings(runs):
    kinds = {"val_loss": "as trained", "truncated_loss": "with the products dropped"}
    tidy = runs.melt(["dataset", "coupling"], list(kinds), "network", "loss")
    panels = sns.relplot(
        tidy,
        x="coupling",
        y="loss",
        hue=(names := list(tidy["network"].map(kinds))),
        style=names,
        col=tidy["dataset"].map(images.NAMES),
        **{"kind": "line", "markers": True, "errorbar": ("pi", 100), "height": 3.4, "aspect": 1.4},
        palette=[style.BLUE, style.VERMILION],
    )
    panels.set(yscale="log", xticks=[0, 0.25, 0.5, 0.75, 1]).set_titles("{col_name}")
    panels.set_axis_labels("λ in training", "validation loss")
    style.legend(panels, columns=2)
    return panels


# %% tags=["hide-input"]
if len(between := tables.couplings(chapter.runs["between"])):
    chapter.figure(
        "figure_5_c",
        plot_couplings(between),
        "From the parallel layout to the sequential one, with 16 layers of one filter.",
        "The validation loss over lambda, as trained and with the products dropped.",
        between,
    )

# %% tags=["hide-input"]
if len(stacks := select(between, coupling=1)):
    by_coupling, by_seed = (
        runs.groupby("dataset")["val_loss"].agg(lambda loss: loss.max() / loss.min() - 1)
        for runs in (between, select(chapter.runs["between"], layout="parallel"))
    )
    chapter.conclude(
        f"""The value of $\\lambda$ matters less for training than the seed does. The worst
        validation loss is {by_coupling.min():.0%} above the best on CIFAR-10 and
        {by_coupling.max():.0%} on MNIST, while the seed alone moves the parallel network's by
        {by_seed.min():.0%} and {by_seed.max():.0%}. But the dropped terms are far from small.
        Without them, the trained stack does worse than guessing on both data sets. So the layouts
        do not tie because one approximates the other. Each finds weights of its own that work about
        equally well, which is all that the author claims.""",
        {"5.j": "fails"},
        provided=by_coupling.lt(by_seed).all()
        and (by_coupling.idxmin(), by_seed.idxmin(), len(stacks)) == ("cifar10", "cifar10", 2)
        and stacks["truncated_loss"].min() > 2.31,
    )
for name in () if chapter.parameters.quick else sorted({*grid.EXAMPLES} - {*between["dataset"]}):
    what = f"these networks on {images.NAMES[name]}"
    chapter.not_run(what, scale="paper", parts=["between"], datasets=[name])

# %% [markdown]
# ## Would a second-order method separate them?
#
# The dissertation ends with that question. We try the conjugate gradient (CG) on small networks.
# For equal cost, CG gets one gradient on all the images for each epoch of mini-batch RMSprop.

# %% tags=["hide-input"]
if len(rivals := chapter.runs["cg"]):
    found, run = tables.layout_ratios(rivals), rivals.iloc[0]
    chapter.table(
        "table_5_c",
        found.replace({"dataset": images.NAMES, "method": style.NAMES}),
        f"The parallel layout's loss over the sequential one's, with {run['depth']} layers of one "
        f"filter, after {run['epochs']} epochs on only {run['examples']:,} images. The brackets "
        "are 95% intervals over the seeds.",
    )
    estimates = found.set_index("method")[list(tables.LOSSES.values())].stack()
    apart = estimates.map(lambda e: e.low > 1 or e.high < 1).groupby("method").sum()
    chapter.conclude(
        "These runs give no sign that CG tells the layouts apart more clearly than RMSprop does.",
        provided=apart["cg"] <= apart["rmsprop"],
    )
else:
    chapter.not_run("CG against RMSprop", scale="book", parts=["cg"])

# %% [markdown]
# ## Verdicts

# %% tags=["hide-input"]
chapter.verdicts()

# %% [markdown]
# ## Exercises

# %% [markdown] tags=["exercise"]
# Table 5.1 jumps from 8 filters to 16. With 16 layers on CIFAR-10's 50,000 images, what is the
# least number of filters at which $Q$ falls below 1?

# %% tags=["solution"]
for filters in range(8, 12):
    model = Residual("parallel", depth=16, filters=filters, kernel=16, channels=3)
    print(f"{filters} filters: Q = {10 * 50_000 / model.parameters:.2f}")

# %% [markdown] tags=["solution"]
# Ten. The convolutions' parameters grow with the square of the filters.

# %% [markdown] tags=["exercise"]
# Without an activation, the parallel layout gains nothing from more layers. Show that the four
# linear convolutions above, side by side, equal a single one.

# %% tags=["solution"]
single = so.SpectralConv2D(1, 16, use_bias=False, dtype="float64")
single.build(digit.shape)
single.set_weights([sum(layer.get_weights()[0] for layer in linear)])
print(np.allclose(single(digit), terms[1]))

# %% [markdown] tags=["solution"]
# A sum of convolutions is the convolution with the summed kernel. In sequence they would instead
# see a wider part of the image with every layer.

# %% [markdown]
# ## Run it yourself
#
# MNIST and CIFAR-10 download on first use; see [Data](data.md). These commands train Figure 5.5 for
# two epochs on 5,000 images, which takes a few minutes, and show it:
#
# ```console
# secondorder run shallow -p parts ratio -p epochs 2 -p examples 5000
# secondorder build 5 -p parts ratio -p epochs 2 -p examples 5000
# ```
#
# Such a run shows how the experiment works, but shrinking it can mislead. Short training removes
# the overfitting that this chapter is about, and fewer images lower $Q$. So a reduced run decides
# no claim. [Long image runs](images.md) has the commands for the published size.

# %% tags=["hide-input"]
chapter.cost()

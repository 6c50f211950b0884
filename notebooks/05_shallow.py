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
parts = None  # out of depth, filters, ratio (Figures 5.3 to 5.5), table (Table 5.2), cg, rates
size = None  # at the book scale: short, quarter, half or published
seeds = None  # a number of seeds, or a list of them
epochs = None  # passes over the training images
# Each of the following makes a variation, which gives no verdict on the dissertation.
kernel = None  # the kernel's side at full size, from 1 to 32
activation = None  # relu or sigmoid
rate = None  # RMSprop's learning rate, above 0

# %% tags=["hide-input"]
from secondorder.publishing.chapter import Chapter, say
from secondorder.report import stats
from secondorder.studies.shallow import prediction, reports, tables

chapter = Chapter("shallow", globals())
chapter.answer(
    """**At the published size, a small network does about as well side by side as in a stack. The
    rest is still open.** With one filter in each layer, the two layouts end level on CIFAR-10 and
    close together on MNIST, on one seed each. With many filters, on a scaled-down CIFAR-10, the
    stack learns its training images almost by heart and then fails on new ones, while the shallow
    network does neither. That is most of what the dissertation reports. But where we can check our
    scaled-down model against full-size runs, it misses them, so it decides no claim.""",
    {f"5.{letter}": "undecided" for letter in "abcdefg"},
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
# The first two terms describe a network in which every layer sees the input itself. We call that
# the *parallel* layout, and the stack the *sequential* one. Both have the same parameters. Here
# each layer is a convolution with $F$ *filters*, or output channels, and a square *kernel* of
# weights.

# %% tags=["hide-input"]
from secondorder.models.residual import Residual
from secondorder.report import diagram, style

for name, layout in (("figure_5_1", "sequential"), ("figure_5_2", "parallel")):
    blocks = diagram.layer_table(Residual(layout, 4, filters=8, kernel=16).build(spectral=False))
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
# ## Scale models
#
# The published runs took 79 days on GPUs. Fewer epochs would be cheaper, but would remove the
# overfitting that this chapter is about. So we shrink the problem and keep the training. A
# *quarter-size model* divides the image side and the kernel by four, and the number of images and
# the batch by sixteen. The epochs, the steps, the rate, the layers and the filters stay.
#
# A scale model also keeps the *determination ratio* $Q = MK/P$ of [Chapter 3](03_attention.ipynb),
# which sets $M$ outputs on each of $K$ training images against $P$ parameters: $K$ and $P$ both
# fall about sixteenfold. Below $Q = 1$ a network has enough parameters to learn its images by
# heart.

# %% tags=["hide-input"]
shown, built = tables.table_5_1()
caption = "Determination ratios with 16 layers, counted from the built models."
chapter.table("table_5_1", shown, caption, built)

# %% tags=["hide-input"]
say(
    f"""Our networks have the printed ratios, except that the printed last row is cut off and not
    rounded. $Q$ falls below 1 between 8 and 16 filters.

    A scale model has fewer and coarser images, so [claim 5.h](#claim-5-h) asks whether it predicts
    the full-size runs. Where neither exists yet, we show *short runs* of a few hundred
    steps, against about 10,000 in the dissertation. **Short runs decide no claim.** These are the
    runs behind this page:

    {tables.inventory(chapter.runs)}"""
)

# %% [markdown]
# ## The published figures
#
# Each figure shows the losses at the end of training, with 16 × 16 kernels at full size. The text
# does not name the activation; we use ReLU. It prints no numbers for its curves, so all the panels
# below are ours, and the list under each figure compares them with what the text says. Where
# there are several seeds, a line is their mean and a band spans them.

# %%
from secondorder.report import style
from secondorder.studies.shallow import tables


def plot(losses, x, label):
    panels = sns.relplot(
        losses,
        x=x,
        y="loss",
        hue=list(losses["layout"]),
        style=list(losses["images"]),
        col="panel",
        **{"kind": "line", "markers": True, "errorbar": ("pi", 100), "height": 3.4, "aspect": 1.1},
        palette=style.LAYOUT_COLORS,
        col_wrap=min(2, losses["panel"].nunique()),
        facet_kws={"sharey": False},
    )
    ticks = sorted(set(losses[x]))
    names = [f"{tick:g}" if tick >= 1 else f"1/{1 / tick:g}" for tick in ticks]
    panels.set(xscale="log", yscale="log").set(xticks=ticks)
    panels.set(xticklabels=[*map(np.format_float_positional, ticks)] if x == "rate" else names)
    panels.set_titles("{col_name}").set_axis_labels(label, "cross-entropy")
    style.legend(panels, columns=2)
    return panels


# %% tags=["hide-input"]
def show(name, part, label, title):
    if (runs := chapter.runs[part]).empty:
        return chapter.not_run(tables.ITEMS[part], scale="book", parts=[part])
    losses, first = tables.losses(runs), runs.iloc[0]
    title = title.format(layers=first["depth"], size=first["depth"] * first["filters"])
    alt = f"Training and validation loss of both layouts over the {label}."
    chapter.figure(
        name, plot(losses, part, label), f"{title}. {tables.describe(runs)}", alt, losses
    )
    say(reports.beside_ours(part, runs))


show("figure_5_3", "depth", "number of layers C", "Loss over depth, with one filter")

# %% [markdown]
# The difference between the layouts is easier to see as a ratio.

# %%
import matplotlib.pyplot as plt

pairs = tables.pairs(tables.sized(chapter.runs["depth"]))
if len(pairs):
    look = {"hue": "panel", "palette": "Dark2", "marker": "o", "errorbar": ("pi", 100)}
    axis = sns.lineplot(pairs, x="depth", y="val_loss", **look)
    axis.axhline(1, color="black", linewidth=0.8)
    axis.set(xscale="log", xlabel="number of layers C", ylabel="parallel / sequential")
    axis.set_xticks(depths := sorted(set(pairs["depth"])), depths)
    style.legend(axis, columns=2)
    chapter.figure(
        "figure_5_b",
        axis,
        "The parallel layout's validation loss over the sequential one's, in the runs of Figure "
        "5.3. Below 1 the parallel layout is better. A band spans the seeds.",
        "The ratio of the two layouts' validation losses over depth, near a line at 1.",
        pairs,
    )

# %% tags=["hide-input"]
shown, agreement = prediction.table_5_c(chapter.runs)
if len(shown):
    chapter.table(
        "table_5_c",
        shown,
        "How well the scale models predict the full-size runs of Figure 5.3. A perfect model has 1 "
        "in every column. The brackets are 95% intervals over the model's seeds. A row without "
        "them has one seed. The rows at higher rates are a control.",
        agreement,
    )

# %% tags=["hide-input"]
models = stats.select(agreement, size="quarter")
if models["dataset"].nunique() == 2:
    by_rate, objects = (
        stats.select(models, dataset=name).pivot(index="rate", columns="measure", values="value")
        for name in ("mnist", "cifar10")
    )
    chapter.conclude(
        f"""**The quarter-size model is a poor guide.** It ranks the networks differently on both
        data sets. At full size, more layers help both layouts. In the model they help the parallel
        one only, so the model flatters that layout. Its validation losses are
        {objects["level"].iloc[0]:.1f} times the full-size ones on CIFAR-10, and
        {by_rate["level"].iloc[0]:.1f} times on MNIST.

        Its layers have fewer weights, so the published rate might just be too slow for them. But on
        MNIST, {by_rate.index[-1] / by_rate.index[0]:g} times the rate repairs neither the ranking
        of the validation losses nor the ratio of the layouts. We therefore show the quarter-size
        runs below as illustrations, and let them decide nothing.""",
        provided=len(by_rate) > 1
        and (pd.concat([by_rate, objects])["val_loss"] < 0.8).all()
        and (by_rate["layouts"] < 1 / 1.1).all()
        and (objects["layouts"] < 1).all(),
    )

# %% tags=["hide-input"]
half = stats.select(agreement, size="half").query("rate == 1e-4")
if half["dataset"].nunique() == 2:
    half = half.pivot(index="dataset", columns="measure", values=["value", "n"])
    ranks = half["value"][list(tables.LOSSES)].stack()
    chapter.conclude(
        f"""The half-size model comes closer. On its one seed, the rank correlations are
        {ranks.min():.2f} to {ranks.max():.2f}, where we ask for 0.8. Its mean ratio of the layouts
        is within 10% of the full-size one, though on MNIST only because its errors at few and at
        many layers cancel. We have not run the other figures at that size.""",
        provided=ranks.between(0.6, 0.8).all()
        and half["value", "layouts"].between(1 / 1.1, 1).all()
        and (half["n"] == 1).all(axis=None),
    )

# %% tags=["hide-input"]
show("figure_5_4", "filters", "number of filters F", "Loss over the filters, with {layers} layers")

# %% tags=["hide-input"]
series = stats.select(tables.largest(chapter.runs["filters"]), dataset="cifar10", filters=32)
if len(series) and "short" not in set(series["size"]):
    widest = series.groupby("layout")[["train_loss", "val_loss"]].mean()
    deep, shallow = widest.loc["sequential"], widest.loc["parallel"]
    chapter.conclude(
        f"""Look at the right end of the CIFAR-10 panel. The sequential network brings its training
        loss down to {deep["train_loss"]:.2f}, but its validation loss of {deep["val_loss"]:.2f} is
        worse than guessing. The parallel one has the same parameters, and ends at
        {shallow["train_loss"]:.2f} and {shallow["val_loss"]:.2f}. So in this model, $Q$ alone does
        not say how much a network overfits in 100 epochs: the layout matters too.""",
        provided=deep["val_loss"] > np.log(10) > shallow["val_loss"],
    )

# %% tags=["hide-input"]
show("figure_5_5", "ratio", "ratio of layers to filters C/F", "Loss over C/F, with C × F = {size}")

# %% [markdown]
# Figure 5.5 cannot separate depth from size, as the author notes. The networks on its left have
# about 32 times the parameters of those on its right.
#
# ## The published table
#
# Table 5.2 averages over a grid of 6,912 runs, which also varies the kernel, the activation and the
# rate. Our long runs are a seeded random sample of that grid, with six networks in each interval of
# $Q$. A quarter-size model can have only the kernels 4, 8 and 16, which four divides. Elsewhere the
# text says that its tables use the rate 0.0001 alone, so we give both means.

# %% tags=["hide-input"]
shown, means = tables.table_5_2(chapter.runs["table"])
caption = (
    "Mean losses in each interval of Q. The accuracy is a mean over all the rates that were run. "
    + tables.describe(tables.largest(chapter.runs["table"]))
)
chapter.table("table_5_2", shown, caption.strip(), means)
say(reports.beside_our_table(chapter.runs["table"]))

# %% tags=["hide-input"]
usual = stats.select(tables.sized(chapter.runs["table"]), size="quarter", rate=1e-4)
if len(usual):
    share = (usual["activation"] == "sigmoid").mean()
    accuracy = usual.groupby(["dataset", "activation"])["val_accuracy"].mean().unstack()
    chapter.conclude(
        f"""By chance, {share:.0%} of our sampled networks have sigmoid units, against half of the
        grid. At the rate 0.0001 they learn less than those with ReLU, which may be one reason why
        our gaps are so much smaller than the printed ones.""",
        provided=share > 0.6 and (accuracy["sigmoid"] < accuracy["relu"]).all(),
    )

# %% [markdown]
# ## Does the learning rate matter?
#
# The text reports that its four rates changed the results only marginally. A scale model might be
# more sensitive than the real thing, so we also train one pair of Figure 5.3 at full size and at
# every rate. It has two layers, which makes it the cheapest pair whose layouts differ.

# %% tags=["hide-input"]
if len(rated := tables.at_several_rates(chapter.runs)):
    chapter.figure(
        "figure_5_c",
        plot(losses := tables.losses_by_rate(rated), "rate", "learning rate"),
        f"Loss over the learning rate, after 100 epochs on {tables.seeds_in_words(rated)}. A panel "
        "that names no number of layers has the means over all the networks of Table 5.2.",
        "Training and validation loss of both layouts over four learning rates.",
        losses,
    )
else:
    chapter.not_run("The pair at every rate", scale="book", size="published", parts=["rates"])

# %% tags=["hide-input"]
pair = stats.select(rated, size="published", depth=2)
if pair["dataset"].nunique() == 2 and "quarter" in set(rated["size"]):
    level = rated.groupby(["size", "dataset", "rate"])["val_loss"].mean().unstack()
    span = level.max(axis=1) / level.min(axis=1)
    apart = tables.pairs(pair)["val_loss"]
    chapter.conclude(
        f"""**On MNIST the rate matters at full size too.** The pair's worst rate gives
        {span["published", "mnist"]:.1f} times the validation loss of its best. On CIFAR-10 it is
        only {span["published", "cifar10"]:.2f} times, against {span["quarter", "cifar10"]:.1f} in
        the scale model, whose larger networks overfit at high rates.

        The comparison of the layouts moves much less. At any one rate, the pair's parallel
        validation loss is {apart.min():.2f} to {apart.max():.2f} times the sequential one. If that
        comparison is the result that the text has in mind, the pair bears it out. One small pair
        on one seed cannot speak for the grid, so [claim 5.e](#claim-5-e) stays undecided.""",
        {"5.e": "undecided"},
        provided=span["published", "mnist"] > 2 > 1.25 > span["published", "cifar10"]
        and apart.between(0.85, 1.15).all(),
    )

# %% [markdown]
# ## Verdicts

# %% tags=["hide-input"]
chapter.verdicts()

# %% [markdown]
# ## What the dissertation only proposes
#
# Its conclusion asks whether a second-order optimiser would separate the layouts more clearly. We
# try the conjugate gradient (CG) on small networks. For equal cost, CG gets one gradient on all the
# images for each epoch of mini-batch RMSprop.

# %% tags=["hide-input"]
if len(rivals := chapter.runs["cg"]):
    means, run = tables.method_means(rivals), rivals.iloc[0]
    shown = means.assign(val_accuracy=means["val_accuracy"].map("{:.0%}".format))
    names = {column: f"{split} loss" for column, split in tables.LOSSES.items()}
    chapter.table(
        "table_5_a",
        shown.rename(
            index=images.NAMES | style.NAMES, columns=names | {"val_accuracy": "accuracy"}
        ),
        f"CG against RMSprop with {run['depth']} layers of one filter, after {run['epochs']} "
        f"epochs on {run['examples']:,} images. Losses are geometric means over "
        f"{tables.seeds_in_words(rivals)}, and the accuracy is on the validation images.",
        means,
    )
else:
    chapter.not_run("CG against RMSprop", scale="book", parts=["cg"])

# %% tags=["hide-input"]
if len(rivals):
    by_method = means.groupby(["dataset", "method"])[list(tables.LOSSES)].mean()
    ratio = by_method.xs("cg", level="method") / by_method.xs("rmsprop", level="method")
    chapter.conclude(
        """On both data sets CG fits the training images worse than RMSprop, and the validation
        images better. Neither method stops early or has a penalty, so the one that fits better
        overfits more.""",
        provided=(ratio["train_loss"] > 1).all() and (ratio["val_loss"] < 1).all(),
    )

# %% tags=["hide-input"]
if rivals["seed"].nunique() >= stats.LEAST_SEEDS:
    estimates = tables.layout_ratios(rivals)
    gaps = pd.DataFrame(map(vars, estimates), estimates.index).reset_index()
    chapter.table(
        "table_5_b",
        estimates.map(str).unstack(sort=False).rename(index=images.NAMES | style.NAMES),
        "The parallel layout's loss over the sequential one's, in the same runs. Geometric means "
        "over the seeds, with 95% intervals.",
        gaps,
        runs=rivals,
    )
    apart = ((gaps["low"] > 1) | (gaps["high"] < 1)).groupby(gaps["method"]).sum()
    chapter.conclude(
        f"""These runs give no sign that CG tells the layouts apart more clearly. Of the
        {len(gaps) // 2} intervals under each method, {apart["cg"] or "none"} exclude 1 under CG and
        {apart["rmsprop"] or "none"} under RMSprop.""",
        provided=apart["cg"] <= apart["rmsprop"],
    )

# %% [markdown]
# ## Exercises

# %% [markdown] tags=["exercise"]
# Does a scale model really keep $Q$? Compute it for CIFAR-10's 50,000 images and 16 layers of 16
# filters, at full, half and quarter size.

# %% tags=["solution"]
for k in (1, 2, 4):
    model = Residual("parallel", depth=16, filters=16, kernel=16 // k, channels=3, side=32 // k)
    print(f"1/{k} size: Q = {10 * (50_000 // k**2) / model.parameters:.3f}")

# %% [markdown] tags=["solution"]
# It does, nearly. Only the biases and the first map do not shrink, and they are few.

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
# MNIST and CIFAR-10 download on first use; see [Data](data.md). By default the `book` scale shows
# the long runs that are shipped. If you set `seeds`, `epochs` or a variation, it makes short runs
# unless you also give a `size`. These commands train Figure 5.5 as a quarter-size model with
# sigmoid units, and show it:
#
# ```console
# secondorder run shallow -p size quarter -p parts ratio -p activation sigmoid
# secondorder build 5 -p size quarter -p parts ratio -p activation sigmoid
# ```
#
# The `paper` scale is the whole published grid. [Long image runs](images.md) lists the runs that
# this page still lacks, and the commands for a GPU.

# %% tags=["hide-input"]
chapter.cost()

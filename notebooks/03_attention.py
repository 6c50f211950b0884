# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 3. Heads against encoders
#
# A vision transformer can spend its parameters on more attention heads or on more encoder layers.
# Which pays better, and how many parameters can a data set support? Chapter 3 of the dissertation
# {cite:p}`bermeitinger2024` tries both on five data sets, and proposes one ratio to predict
# overfitting. It first appeared as [a paper of its own](https://doi.org/10.5220/0011578000003335).

# %% tags=["parameters"]
scale = "quick"  # quick, book or paper
fresh = False  # ignore the shipped records
results_dir = None
output_dir = None  # a folder for the tables, figures and verdicts
workers = None
scheduler = None
data_dir = None  # the folder with the image data
datasets = None  # book: mnist, cifar100, cub50; paper: mnist, cifar100, cub200, places365, imagenet
pictures = None  # a folder with train/<class>/ and test/<class>/
seeds = None  # a number of seeds, or a list of them
epochs = None  # passes over the training images
# Each of the following makes a variation, which gives no verdict on the dissertation.
width = None  # the length of each patch's vector, up to 1,024
patch = None  # a patch's side, which must divide the image's
rate = None  # AdamW's learning rate, above 0
class_token = None  # true to classify from one extra token, not from the mean of all
dropout = None  # the share of attention weights and dense units to drop, below 1
weight_decay = None  # AdamW's, above 0; Keras multiplies it by the rate

# %% tags=["hide-input"]
from secondorder.publishing.chapter import Chapter, say
from secondorder.report.stats import number, select
from secondorder.studies.attention import claims, grid, tables

chapter = Chapter("attention", globals())
ours, printed = tables.networks(chapter.runs), tables.printed_points()
chapter.answer(
    """**The proposed ratio does predict overfitting, but no one threshold suits every task. On
    heads against encoders, our runs lean the author's way.** On digits and on CIFAR-100 encoders do
    better, and on birds heads are at least as useful, as he reports. Our runs also suggest a simple
    cause for something that surprised him, a test loss below the training loss: the training images
    were distorted, and the test images were not. All but two of our networks are smaller than
    his.""",
    {"3.a": "holds", "3.b": "partly", "3.c": "holds", "3.d": "partly"},
)

# %% [markdown]
# ## The determination ratio
#
# Fitting $M$ outputs on $K$ examples with $P$ parameters is a system of $MK$ equations in $P$
# unknowns. Their ratio, the *determination ratio*
#
# $$
# Q = \frac{MK}{P} ,
# $$ (determination)
#
# says how much of the noise a fit can absorb: all of it up to $Q = 1$, and a share $1/Q$ beyond.
# For a linear model and noise of variance $\sigma^2$, the text's Eqs. 3.2 and 3.3 give the mean
# squared error (MSE) on the training examples and on new ones, with a constant $c$:
#
# $$
# \begin{aligned}
# E_\text{train} &= \sigma^2 (1 - 1/Q) , \\
# E_\text{test} &= \sigma^2 (1 + c/Q) .
# \end{aligned}
# $$ (train-and-test)
#
# We test both on simulated regressions. Panel (a) keeps the model and adds examples. Panel (b)
# keeps the examples and removes parameters, so the model also loses inputs that matter. There we
# let input $j$ explain a variance of $0.3/j$, which adds about $0.3 \ln Q$ to both errors.

# %%
import numpy as np

from secondorder.studies.attention import determination

c = determination.fitted_constant()
errors = determination.simulation().groupby(["panel", "q"])[["train", "test"]].mean().reset_index()


def formulas(q, panel):
    omitted = 0.3 * np.log(np.maximum(q, 1)) * (panel == "b")
    return {"train": np.maximum(0, 1 - 1 / q) + omitted, "test": 1 + c / q + omitted}


# %%
import matplotlib.pyplot as plt

from secondorder.report import style

figure, axes = plt.subplots(1, 2, sharey=True)
q = np.geomspace(0.25, 16, 200)
titles = {"a": "(a) more examples", "b": "(b) fewer parameters"}
for axis, (panel, rows) in zip(axes, errors.groupby("panel"), strict=True):
    for part, name, color in (("train", "training", style.BLUE), ("test", "test", style.VERMILION)):
        axis.semilogx(q, formulas(q, panel)[part], color=color, label=f"{name}, formula")
        axis.plot(rows["q"], rows[part], "o", color=color, label=f"{name}, simulated")
    axis.set(title=titles[panel], xlabel="determination ratio Q", ylim=(-0.2, 7.5))
axes[0].set_ylabel("MSE / noise variance")
style.legend(figure)
expected = formulas(errors["q"], errors["panel"])
chapter.figure(
    "figure_3_1",
    figure,
    f"The formulas, with c = {c:.1f} fitted from Q = 4 on, against simulated Gaussian regressions.",
    "Training and test error over the determination ratio, as formula curves and simulated points.",
    errors.assign(train_formula=expected["train"], test_formula=expected["test"]),
)

# %% [markdown]
# The two errors meet as $Q$ grows, as in the dissertation's sketch. The training formula is exact.
# The test formula is good from about $Q = 4$, and misses the peak near $Q = 1$: for Gaussian inputs
# and one output, the exact value is $\sigma^2 (1 + P/(K - P - 1))$.
#
# ## One transformer
#
# A vision transformer cuts an image into square *patches*, and maps each to a vector of *width*
# $d$. An *encoder* first lets every patch gather information from the others, and then passes it
# through a small dense network. The gathering is called attention, and each of its *heads* has its
# own way of weighing the patches. We write $h$ for the heads and $t$ for the encoders.

# %% tags=["experiment"]
import keras
from keras import layers

from secondorder.models.vision_layers import Positions


def transformer(heads, encoders, side=28, patch=7, width=16):
    image, across = keras.Input((side, side, 1)), side // patch
    z = layers.Reshape((across, patch, across, patch))(image)
    z = layers.Reshape((across**2, patch**2))(layers.Permute((1, 3, 2, 4))(z))
    z = Positions()(layers.Dense(width)(z))  # adds a learned vector for each patch's place
    for _ in range(encoders):
        normed = layers.LayerNormalization(epsilon=1e-6)(z)
        z = z + layers.MultiHeadAttention(heads, width)(normed, normed)
        normed = layers.LayerNormalization(epsilon=1e-6)(z)
        z = z + layers.Dense(width)(layers.Dense(width, "gelu")(normed))
    z = layers.GlobalAveragePooling1D()(layers.LayerNormalization(epsilon=1e-6)(z))
    return keras.Model(image, layers.Dense(10)(z))


# %% [markdown]
# We train it on 2,000 handwritten digits for eight passes, or *epochs*. As in the dissertation, we
# use the AdamW optimiser and *augmentation*: each training image is shifted by up to 10%, turned by
# up to 72° and cropped to 80% of its side. Test images get the central crop. The loss is the
# *cross-entropy*, minus the logarithm of the probability that the network gives to the right class.

# %% tags=["experiment"]
import secondorder as so
from secondorder.data import images
from secondorder.models.transformer import restart
from secondorder.models.vision_layers import View, random_views

digits = images.load("digits", (2000, 500), side=28, data_dir=None)
core = transformer(heads=2, encoders=1)
restart(core, seed=0)  # seeded starting weights
image, view = keras.Input((28, 28, 1)), keras.Input((3,))  # a view is an angle and an offset
model = keras.Model((image, view), core(View()(image, view)))
cross_entropy = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
model.compile(keras.optimizers.AdamW(1e-3, weight_decay=1e-4), cross_entropy, jit_compile=False)
print(f"{model.count_params():,} parameters, Q = {so.determination_ratio(model, 2000):.1f}")

# %% tags=["experiment"]
import numpy as np
import pandas as pd

rows = []
for epoch in range(8):
    rng = np.random.default_rng([0, epoch])
    batches = digits.train.batches(50, rng)
    losses = [model.train_on_batch((x, random_views(len(y), rng)), y) for x, y in batches]
    centred = digits.test.pictures / 255, np.zeros((500, 3))
    test = float(cross_entropy(digits.test.labels, model.predict_on_batch(centred)))
    rows.append({"epoch": epoch + 1, "training, as trained": np.mean(losses), "test": test})
history = pd.DataFrame(rows).set_index("epoch")

# %% tags=["experiment"]
import matplotlib.pyplot as plt
import seaborn as sns

sns.lineplot(history, markers=True).set(ylabel="cross-entropy")
plt.show()

# %% tags=["hide-input"]
say(
    f"""In {(history["test"] < history["training, as trained"]).sum()} of these
    {len(history)} epochs the test loss lies *below* the training loss. We will meet that again.

    The text does not give the architecture in full, but its plotted values of $Q$ pin it down. With
    every head and the dense part at the full width, as above, we get all {len(printed)} of them
    within {(printed["q_paper_scale"] / printed["q"] - 1).abs().max():.1%}. The activation (GELU)
    and the averaging of the patches at the end are our choices. We call this network and its
    training the *plain* settings, and will revise them below."""
)

# %% [markdown]
# For $N$ patches of $n$ numbers each, the parameters number
#
# $$
# \begin{aligned}
# P = {} & (n + 1 + N) d + 2d + (d + 1) M \\
#        & + t \big[h (4d^2 + 3d) + 2d^2 + 7d\big] .
# \end{aligned}
# $$ (transformer-size)
#
# ## The published figures
#
# The published runs took 60 days on GPUs. Ours are reduced: they have fewer and smaller images, and
# narrower networks that span about the same values of $Q$. They have the plain settings, and most
# have one seed.

# %% tags=["hide-input"]
caption = "The published sizes beside ours. Side and patch are in pixels."
chapter.table("table_3_a", tables.sizes(ours), caption)

# %% [markdown]
# Each figure has two cross-sections: more heads at four encoders, and more encoders at four heads.
# Both add parameters, so the networks grow from right to left. The dissertation prints no numbers
# for its figures. Its points here are *model-read*: a language model read them off the plots, so
# they are approximate. We place them at the $Q$ that we compute.

# %%
from secondorder.report import style


def plot(points):
    colors = {"more heads": style.BLUE, "more encoders": style.VERMILION}
    panels = sns.relplot(
        points,
        x="q",
        y="loss",
        hue=list(points["more"]),
        style=list(points["images"]),
        col="panel",
        **{"kind": "line", "palette": colors, "height": 3.9, "aspect": 0.95},
    )
    for point in points[points["images"] == "test"].itertuples():
        color = colors[point.more]
        disc = {"boxstyle": "circle,pad=0.15", "facecolor": "white", "edgecolor": color}
        look = {"ha": "center", "va": "center", "size": 7, "color": color, "bbox": disc}
        panels.axes_dict[point.panel].text(point.q, point.loss, point.count, **look)
    panels.set(xscale="log").set_titles("{col_name}")
    panels.set_axis_labels("determination ratio Q", "cross-entropy")
    style.legend(panels, columns=2)
    return panels


# %% tags=["hide-input"]
def show(name, dataset):
    mine, title = tables.networks(chapter.runs, dataset), images.NAMES[dataset]
    panels = plot(tables.cross_sections(dataset, mine))
    caption = f"Loss on {title}. The circles count heads or encoders."
    if len(stars := select(chapter.runs["published"], dataset=dataset)):
        look = {"marker": "*", "s": 130, "color": "black", "zorder": 4}
        panels.axes_dict[tables.PRINTED].scatter(stars["q"], stars["test_loss"], **look)
        caption += " A star is our test loss at the published size (Table 3.B)."
    alt = f"Training and test loss over Q on {title}, for more heads and more encoders."
    chapter.figure(name, panels, caption, alt, tables.beside_printed(dataset, mine))
    if mine.empty and (small := {"cub200": "cub50"}.get(dataset, dataset)) in grid.REDUCED:
        chapter.not_run(f"{title} at the book scale", scale="book", datasets=[small])


show("figure_3_2", "mnist")

# %% [markdown]
# On digits, the dissertation reports that too few encoders hurt much more than too few heads: the
# curve for the encoders climbs steeply on the right.

# %% tags=["hide-input"]
show("figure_3_3", "cifar100")

# %% tags=["hide-input"]
if len(objects := tables.networks(chapter.runs, "cifar100")):
    deeper = select(tables.means(objects), heads=grid.FIXED).set_index("encoders")
    chapter.conclude(
        """On CIFAR-100, the published training and test losses agree from about $Q = 4$, and part
        below $Q = 1$. Ours part much sooner, on a fifth of the images. More encoders do fit those
        images better, but the smallest network has the lowest test loss.""",
        provided=deeper["train_loss"].idxmax() == deeper["test_loss"].idxmin() == 1,
    )

# %% tags=["hide-input"]
show("figure_3_4", "cub200")

# %% [markdown]
# On the birds of CUB, the dissertation finds heads as useful as encoders, and suggests that a
# bird's surroundings help to name it. We have 50 species instead of 200, so our losses are lower.

# %% tags=["hide-input"]
show("figure_3_5", "places365")

# %% [markdown]
# Places365 and ImageNet would take us years on one CPU core, so we have only the published points
# for them. On places, both cross-sections follow one curve, so only the number of parameters
# matters. The test loss lies below the training loss throughout.

# %% tags=["hide-input"]
show("figure_3_6", "imagenet")
if chapter.parameters.pictures:
    show("figure_3_a", "own")

# %% [markdown]
# On ImageNet, the test loss is again the lower one. The dissertation reports that the number of
# heads has little effect.
#
# ## Do we have the author's network?
#
# Only a run at the published size can tell. We trained the smallest published network for
# CIFAR-100, four heads in one encoder, on all 50,000 images. In a trial with the plain settings,
# which is not recorded, its training loss fell well below the author's. So we looked for what we
# had misread. The text shares its rate, weight decay, batch size and epochs with Keras' tutorial on
# vision transformers {cite:p}`salama2021`. That tutorial suggests three changes, which make our
# *revised* settings:
#
# - In 2022 its AdamW came from TensorFlow Addons, where the same number gives a weight decay that
#   is 1,000 times stronger than in today's Keras.
# - It has *dropout*: in each step, a random tenth of the attention weights and of the dense units
#   is set to zero.
# - It notes that the original vision transformer does not classify from all the patches, but from
#   one extra vector, the *class token*. The token learns of the image only through attention, so
#   the dense part of the last encoder never works on the patches themselves.

# %% tags=["hide-input"]
if len(chapter.runs["published"]):
    full_size = tables.at_full_size(chapter.runs["published"])
    caption = "Final losses on CIFAR-100 at the published size, with the revised settings."
    chapter.table("table_3_b", full_size, caption)
    losses = full_size.set_index(["runs", "encoders"])[["training, as trained", "test"]]
    short = 1 - losses.loc["ours"] / losses.loc[tables.PRINTED]
    chapter.conclude(
        f"""With those settings we also trained one head in each of four encoders. On one seed, our
        test loss lies {short.loc[1, "test"]:.0%} below the published one with one encoder, and
        {short.loc[4, "test"]:.0%} below it with four. The training losses are lower by about as
        much, so our networks show the author's small gap, but learn more than his. We trained no
        other settings to the end, so we do not know what held his back, and cannot say that we have
        his networks.""",
        provided=0 < short.loc[1, "test"] < short.loc[4, "test"]
        and (short.diff(axis=1)["test"].abs() < 0.02).all(),
    )

# %% [markdown]
# ## Which pays better?
#
# We compare the right ends of the two curves: four heads in one encoder, against one head in each
# of four encoders. We trained this pair with the revised settings too, and the largest of those
# runs decide. The text does not give the starting weights either, so the plain pair also starts
# from the smaller ones that Keras 2.9 drew in 2022.

# %% tags=["hide-input"]
exchange = tables.exchanges(chapter.runs)
caption = (
    "The loss with four heads over the loss with four encoders. Above 1, encoders are worth more. "
    "Our rows are named by their settings, and have 95% intervals over the seeds."
)
chapter.table("table_3_c", exchange, caption)

# %% tags=["hide-input"]
if len(chapter.runs["published"]) and not chapter.parameters.datasets:
    test = exchange.set_index(["runs", "data"])["test"].map(lambda e: e.value)
    revised, plain, theirs = (test[name] for name in ("revised", "plain", tables.PRINTED))
    full = test["revised, full size", "CIFAR-100"]
    chapter.conclude(
        f"""On digits, encoders lead under all our settings, and on birds heads are at least as
        good. On CIFAR-100 at the published size, four heads end {full - 1:.0%} above four encoders,
        where the published points have {theirs["CIFAR-100"] - 1:.0%}. Our small runs understate
        that lead. With the revised settings it is {revised["CIFAR-100"] - 1:.0%}, and with the
        plain ones it is gone, because the deeper network overfits. On the other two data sets too,
        encoders gain less in our small runs than in the published points.""",
        provided=full > theirs["CIFAR-100"]
        and (test.xs("MNIST", level="data") > 1.05).all()
        and max(revised["CUB-200-2011"], plain["CUB-200-2011"]) < 1
        and plain["CIFAR-100"] < 1 < revised["CIFAR-100"]
        and (revised < theirs[revised.index]).all(),
    )

# %% [markdown]
# ## Does the ratio predict overfitting?
#
# The author's rule of thumb is that $Q > 4$ keeps the test loss near the training loss. We put all
# data sets on one pair of axes. The published networks for the birds all lie well above $Q = 4$, so
# we also train them three times as wide, which brings them down to the threshold and below it.

# %%
gaps = tables.gaps(chapter.runs)
panels = sns.relplot(
    gaps,
    x="q",
    y="gap",
    hue=(names := list(gaps["dataset"].map(images.NAMES))),
    style=names,
    col="runs",
    **{"palette": "colorblind", "height": 3.9, "aspect": 0.8},
)
panels.refline(x=4, y=claims.CLOSE, linewidth=0.8).set(xscale="log").set_titles("{col_name}")
panels.set_axis_labels("determination ratio Q", "test loss / loss as trained")
style.legend(panels, columns=3)
chapter.figure(
    "figure_3_b",
    panels,
    "The gap between test and training, with a point for each network. The rule of thumb expects "
    f"no point right of Q = 4 and above {claims.CLOSE}.",
    "The ratio of test loss to training loss falls as the determination ratio grows.",
    gaps,
)

# %% tags=["hide-input"]
worst = gaps.query("q > 4").groupby(["runs", "dataset"])["gap"].max()
if len(chapter.runs["revised, wider"]) and ("ours, revised", "cifar100") in worst:
    theirs, mine = worst[tables.PRINTED], worst["ours, revised"]
    deep = select(gaps, dataset="cifar100", heads=1, encoders=4).groupby("runs")["gap"].max()
    chapter.conclude(
        f"""The gap closes as $Q$ grows, so the ratio is a good guide. The threshold is another
        matter, because it depends on the settings and the task. For one network on our CIFAR-100,
        the revised settings lower the gap from {deep["ours, plain"]:.2f} to
        {deep["ours, revised"]:.2f} at the same $Q$. Even with them, our birds reach
        {mine["cub200"]:.2f} just above $Q = 4$. That task is smaller than the author's, whose
        points on birds and on CIFAR-100 keep the rule. One of his own points breaks it too: on
        MNIST, the network with one encoder has a gap of {theirs["mnist"]:.2f} (model-read).""",
        provided=theirs[["cub200", "cifar100"]].max()
        <= claims.CLOSE
        < min(mine["cub200"], theirs["mnist"])
        and deep["ours, revised"] < deep["ours, plain"],
    )

# %% [markdown]
# ## Why would the test loss be the lower one?
#
# On Places365 and ImageNet the published test loss lies below the training loss, and the text
# suspects an easy test set. There is a simpler candidate: a loss that is logged during training is
# measured on augmented images, which are harder. Our runs record the training loss both ways, so we
# can count.

# %%
runs = chapter.runs["networks"]
below_as_trained = (runs["test_loss"] < runs["running_loss"]).sum()
below_plain = (runs["test_loss"] < runs["train_loss"]).sum()
augmentation_cost = (runs["running_loss"] / runs["train_loss"]).median()

# %% tags=["hide-input"]
chapter.conclude(
    f"""Augmentation alone can put the test loss below the training loss. In {below_as_trained} of
    our {len(runs)} runs the test loss is below the loss as trained, but in {below_plain or "none"}
    is it below the loss on the undistorted training images. The loss as trained is typically
    {number(augmentation_cost, 3)} times the undistorted one. We have not run Places365 or
    ImageNet, so for them this remains a suggestion.""",
    provided=below_as_trained > below_plain and not ours["published"].any(),
)

# %% [markdown]
# ## Verdicts

# %% tags=["hide-input"]
chapter.verdicts()

# %% [markdown]
# ## Exercises

# %% [markdown] tags=["exercise"]
# The author's rule of thumb is $Q > 4$. With the published settings for CIFAR-100, how many
# encoders does it allow for one, two and four heads?

# %% tags=["solution"]
from secondorder.studies.attention import published_run

for heads in (1, 2, 4):
    allowed = [t for t in range(1, 33) if published_run("cifar100", heads, t).q > 4]
    print(f"h = {heads}: up to {max(allowed)} encoders")

# %% [markdown] tags=["exercise"]
# A classifier with 1,000 classes has a hundred times the $Q$ of one with ten, for the same images
# and parameters. Count each image as one equation instead. Which of the published networks with
# $h = t = 4$ still have more equations than unknowns?

# %% tags=["solution"]
for name in ("mnist", "cifar100", "cub200", "places365", "imagenet"):
    run = published_run(name, heads=4, encoders=4)
    print(f"{name}: Q = {run.q:,.1f}, images a parameter = {run.q / run.classes:.2f}")

# %% [markdown] tags=["solution"]
# Only those for Places365 and ImageNet. A label carries far less than $M$ numbers' worth of
# information, so compare values of $Q$ across data sets with care.

# %% [markdown]
# ## Run it yourself
#
# To ask the question of your own pictures, put them in `train/<class>/` and `test/<class>/`
# folders; see [Data](data.md#your-own-pictures).
#
# ```console
# secondorder run attention -p pictures my_pictures
# secondorder build 03_attention -p pictures my_pictures
# ```
#
# The `paper` scale is the published grid. [Long image runs](images.md) gives the commands for a CPU
# and for a GPU.

# %% tags=["hide-input"]
chapter.cost()

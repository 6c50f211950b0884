# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 7. Your data
#
# Does depth help on *your* table, and does any network beat a linear model there? This chapter
# trains a shallow and a deep network of equal size with four optimisers, two of them of second
# order. Give it a CSV, Excel, Parquet or `.npz` file and the name of the column to predict.

# %% tags=["parameters"]
scale = "quick"  # without a file, quick trains briefly, with two of the four optimisers
fresh = False  # this chapter always trains, in its own process, and stores no records
results_dir = None
output_dir = None  # a folder for the tables, figures and verdicts
workers = None
scheduler = None
file = None  # a CSV, TSV, .csv.gz, .xlsx, .xls, .ods, Parquet or .npz file of up to 20 MB
target = None  # the name of the column or array to predict
drop = None  # the names of columns to leave out, as a list or with commas between them
keep = None  # columns to take as they are, where a cell of theirs is doubted
missing = None  # the cells that mark a gap, such as -9999
task = None  # regression or classification; by default the target's cells decide
seed = None  # a whole number that draws the split and the starting weights; by default 0
budget = None  # the gradients that each run may spend, at least 2; by default 300
encoding = None  # a text file's encoding, such as cp1252; by default it is detected
delimiter = None  # the character between cells, or tab or space; by default it is detected
decimal = None  # the decimal mark, point or comma; by default it is detected

# %% tags=["hide-input"]
from IPython.display import HTML, display

from secondorder.compare import Parameters, networks, report
from secondorder.publishing.chapter import Page, declared, say

given = Parameters.parse(declared(globals(), Parameters.names()))
problem = given.problem()
chapter = Page(given.output_dir)
methods = ("pcg", "adam") if given.quick else networks.METHODS
found = networks.compare(problem, given.seed, given.gradients, methods)
reduction = " Reduced run: the quick scale." if given.quick else ""
if not given.file:
    say("""No file was given, so this page uses the diabetes data that scikit-learn ships: ten
        measurements of 442 patients, and how far their disease had progressed a year later.""")
if given.quick:
    say("**This is the quick scale:** tiny runs that show the method and decide nothing.")
else:
    say(f"**{report.headline(found)}**")
display(HTML(report.html_text(report.caveats(problem))))

# %% [markdown]
# One command does the same without a notebook, and writes a one-page report:
#
# ```console
# secondorder compare houses.csv --target price
# ```
#
# ## What was read
#
# A comparison is only as good as the reading of the table. A cell is therefore read as what it
# plainly is, or the chapter stops and names it. A target of numbers means regression, and a target
# of labels means classification. The [data page](data.md#your-own-table) has the rules and the
# limits.

# %% tags=["hide-input"]
display(HTML(report.html_text(report.facts(problem), as_list=True)))

# %% [markdown]
# The rows are split at random into three parts. The *training* rows set the weights. The
# *validation* rows make every choice: when to stop, and which optimiser to keep. The *held-out*
# rows take part in neither, so they can judge the result. Copies of a row stay in one part, or a
# network could win by remembering them. Each column of numbers is scaled to a variance of one. A
# mean squared error (MSE) near one is thus no better than guessing the mean.
#
# ## One run
#
# The deep network has three hidden layers. Their width is chosen so that the training rows hold
# about four target values for each weight, but it stays between 4 and 32. That ratio is the
# dissertation's $Q$, which [Chapter 3](03_attention.ipynb) examines. In the cells below, `problem`
# is the table as it was read, and `given` holds this notebook's parameters.

# %% tags=["experiment"]
import keras

from secondorder.compare.networks import shapes
from secondorder.models.dense import restart

inputs, *hidden, outputs = shapes(problem)["deep"]
model = keras.Sequential(
    [
        keras.Input((inputs,), dtype="float64"),
        *[keras.layers.Dense(width, "tanh", dtype="float64") for width in hidden],
        keras.layers.Dense(outputs, dtype="float64"),
    ]
)
restart(model, "tanh", given.seed)  # Keras' usual random weights, drawn from our seed

# %% [markdown]
# We train it with the preconditioned conjugate gradient (PCG). Its cost is counted in gradients,
# each of which is one pass over all the training rows. The parameter `budget` sets their number.

# %% tags=["experiment"]
import matplotlib.pyplot as plt
import seaborn as sns

import secondorder as so

x, y = problem.parts["train"]
loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True) if problem.classes else "mse"
result = so.fit(model, x, y, loss, method="pcg", max_gradients=given.gradients, progress=False)

axes = sns.lineplot(result.history, x="gradients", y="loss")
axes.set(ylabel="training error")
plt.close()  # the next cell shows the plot with its caption

# %% tags=["hide-input"]
chapter.figure(
    "figure_7_a",
    axes,
    "The deep network's error on the training rows, while PCG trains it." + reduction,
    "A curve of the training error that falls as the gradients add up.",
    result.history[["gradients", "loss"]],
)

# %% [markdown]
# The error never rises, because each step is accepted only if it lowers it. That says nothing yet
# about rows that the network has not seen.
#
# ## The comparison
#
# The shallow network has one hidden layer, and about as many weights as the deep one. Every
# optimiser starts from the same weights and may spend the same number of gradients. PCG and L-BFGS
# search along a line for each step, and Adam and RMSprop use the learning rate 0.01. The linear
# model is a ridge or logistic regression.

# %% tags=["hide-input"]
chapter.figure(
    "figure_7_b",
    report.figure(found),
    f"Training and held-out error over {given.gradients} gradients." + reduction,
    report.ALT,
    found.curves,
)

# %% [markdown]
# Read the lower panels first. Where a held-out curve turns upward, the optimiser is fitting noise,
# and a faster optimiser only gets there sooner. Where no network passes the dotted line, the table
# gives no reason to prefer a network to a linear model.

# %% tags=["hide-input"]
shown = found.table.drop(columns=["Q", "final training", "final held-out"])
shown.insert(4, "validation", shown.pop("validation"))
chapter.table("table_7_a", shown, report.caption(problem) + reduction, found.table)

# %% [markdown]
# The run with the lowest validation error is chosen to stand for its network. Another run may look
# better on the held-out rows, but choosing by those would flatter it.
#
# ## Is there a winner?
#
# Two models meet on the same held-out rows, so each row gives a difference between their errors. A
# model wins only if the 95% interval of the mean difference excludes zero. The shallow network
# meets the deep one, and the one with the lower validation error then meets the linear model.

# %% tags=["hide-input"]
caption = "The chosen models on the held-out rows. A negative difference favours the first."
chapter.table("table_7_b", report.contests(found), caption + reduction)

# %% [markdown]
# The intervals cover the chance in drawing the held-out rows. They cover neither other training
# rows nor other starting weights, so try another `seed` before you rely on a narrow win.
#
# ## Exercises

# %% [markdown] tags=["exercise"]
# The variable `found` holds the comparison, and `found.losses` each chosen model's error on each
# held-out row. How many held-out rows would it take to tell the shallow network from the deep one,
# if their difference stayed as it is?

# %% [markdown] tags=["solution"]
# A 95% interval reaches about two standard errors to each side, and the standard error falls with
# the square root of the number of rows. The interval excludes zero once it is shorter than the
# difference.

# %% tags=["solution"]
gaps = found.losses["shallow"] - found.losses["deep"]
needed = (2 * gaps.std() / gaps.mean()) ** 2
print(f"About {float(f'{needed:.2g}'):,.0f} rows are needed, and there are {len(gaps):,}.")

# %% [markdown] tags=["exercise"]
# Sort the diabetes patients by their progression, number them, and save the table. Why would a
# network now seem to predict the progression almost perfectly, and how do you prevent it?

# %% [markdown] tags=["solution"]
# The number gives each patient's rank, and so the answer. A new patient would come without it. This
# chapter stops at such a column, and `drop` leaves it out.

# %% tags=["solution"]
import tempfile

from secondorder.compare import Parameters
from secondorder.data import bundled

patients = bundled.diabetes().sort_values("progression").assign(number=range(442))
with tempfile.TemporaryDirectory() as folder:
    patients.to_csv(f"{folder}/sorted.csv", index=False)
    asked = {"file": f"{folder}/sorted.csv", "target": "progression"}
    try:
        Parameters(**asked).problem()
    except ValueError as refusal:
        print(str(refusal).splitlines()[0])
    print(Parameters(**asked, drop="number").problem().inputs)

# %% [markdown]
# ## Run it yourself
#
# A file of yours gets all four optimisers and the whole budget, at every scale.
#
# ```console
# secondorder build 07_your_data -p file houses.csv -p target price -p drop id -p budget 1000
# ```

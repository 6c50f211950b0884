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
scale = "quick"  # quick trains briefly, with two of the four optimisers
fresh = False  # this chapter always trains, in its own process, and stores no records
results_dir = None
output_dir = None  # a folder for the tables, figures and verdicts
workers = None
scheduler = None
file = None  # a CSV, TSV, .csv.gz, .xlsx, Parquet or .npz file of up to 20 MB
target = None  # the name of the column or array to predict
drop = None  # the names of columns to leave out, as a list or with commas between them
task = None  # regression or classification; by default the target's cells decide
seed = None  # a whole number that draws the split and the starting weights; by default 0
budget = None  # the gradients that each run may spend, at least 2; by default 300
encoding = None  # a text file's encoding, such as cp1252; by default it is detected
delimiter = None  # the character between cells, or tab or space; by default it is detected
decimal = None  # the decimal mark, point or comma; by default it is detected

# %% tags=["hide-input"]
from IPython.display import HTML, display

from secondorder import compare as own_data
from secondorder.compare import report as comparison
from secondorder.publishing.chapter import Page, declared, say

given = own_data.Parameters.parse(declared(globals(), own_data.Parameters.names()))
problem = given.problem()
chapter = Page(given.output_dir)
gradients = given.budget or (10 if given.quick else own_data.BUDGET)
methods = ("pcg", "adam") if given.quick else own_data.METHODS
found = own_data.compare(problem, given.seed, gradients, methods)
reduction = " Reduced run: the quick scale." if given.quick else ""
source = """No file was given, so this page uses the diabetes data that scikit-learn ships: ten
    measurements of 442 patients, and how far their disease had progressed a year later."""
caution = " Mind the warnings below." if comparison.warnings(problem) else ""
say(f"{'' if given.file else source}\n\n**{comparison.headline(found)}**{caution}{reduction}")

# %% [markdown]
# One command does the same without a notebook, and writes a one-page report:
#
# ```console
# secondorder compare houses.csv --target price
# ```
#
# ## What was read
#
# A comparison is only as good as the reading of the table, so every decision is listed here. A
# target of numbers means regression, and a target of labels means classification. The
# [data page](data.md#your-own-table) says how cells are read, and what the limits are.

# %% tags=["hide-input"]
display(HTML(comparison.html_facts(problem)))

# %% [markdown]
# The rows are split at random into three parts. The *training* rows set the weights. The
# *validation* rows make every choice: when to stop, and which optimiser to keep. The *held-out*
# rows take part in neither, so they can judge the result. Each column of numbers is scaled to a
# variance of one. A mean squared error (MSE) near one is thus no better than guessing the mean.
#
# ## One run
#
# The deep network has three hidden layers. Their width is chosen so that the training rows hold
# about four target values for each weight, but it stays between 4 and 32. That ratio is the
# dissertation's $Q$, which [Chapter 3](03_attention.ipynb) examines. In the cells below, `problem`
# is the table as it was read, and `given` holds this notebook's parameters.

# %% tags=["experiment"]
import keras

from secondorder import compare as own_data
from secondorder.models.dense import restart

inputs, *hidden, outputs = own_data.shapes(problem)["deep"]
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
# each of which is one pass over all the training rows. The parameter `budget` sets `gradients`.

# %% tags=["experiment"]
import matplotlib.pyplot as plt
import seaborn as sns

import secondorder as so

x, y = problem.parts["train"]
loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True) if problem.classes else "mse"
result = so.fit(model, x, y, loss, method="pcg", max_gradients=gradients, progress=False)

axes = sns.lineplot(result.history, x="gradients", y="loss")
axes.set(ylabel="training error")
plt.close()  # the next cell shows the plot with its caption

# %% tags=["hide-input"]
chapter.figure(
    "figure_7_b",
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
# optimiser starts from the same weights and may spend the same number of gradients. Adam and
# RMSprop use the learning rate 0.01. The linear model is a ridge or logistic regression.

# %% tags=["hide-input"]
shown = found.table.drop(columns=["Q", "final training", "final held-out"])
shown.insert(4, "validation", shown.pop("validation"))
chapter.table("table_7_a", shown, comparison.caption(found) + reduction, found.table)
say(comparison.conclusion(found))

# %% tags=["hide-input"]
chapter.figure(
    "figure_7_a",
    comparison.figure(found),
    f"Training and held-out error over {gradients} gradients." + reduction,
    comparison.ALT,
    found.curves,
)

# %% [markdown]
# Read the lower panels first. Where a held-out curve turns upward, the optimiser is fitting noise,
# and a faster optimiser only gets there sooner. Where no network passes the dotted line, the table
# gives no reason to prefer a network to a linear model.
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
# chapter warns about such a column, and `drop` leaves it out.

# %% tags=["solution"]
import tempfile

from secondorder import compare as own_data
from secondorder.data import bundled

patients = bundled.diabetes().sort_values("progression").assign(number=range(442))
with tempfile.TemporaryDirectory() as folder:
    patients.to_csv(f"{folder}/sorted.csv", index=False)
    asked = {"file": f"{folder}/sorted.csv", "target": "progression"}
    print(own_data.Parameters.parse(asked).problem().notes[-1])
    print(own_data.Parameters.parse(asked | {"drop": "number"}).problem().notes[-1])

# %% [markdown]
# ## Run it yourself
#
# ```console
# secondorder build 07_your_data -p file houses.csv -p target price -p drop id -p budget 1000
# ```

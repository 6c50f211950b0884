"""The contract that every registered method keeps with every registered line search."""

import keras
import numpy as np
import pytest

import secondorder as so
from secondorder.optim.linesearch import SEARCHES
from secondorder.optim.methods import METHODS

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 5)) * np.geomspace(0.3, 3, 5)
Y = X @ RNG.normal(size=(5, 2)) + RNG.normal(size=(60, 2))
DESIGN = np.column_stack([X, np.ones(60)])


CASES = [(method, search, False) for method in METHODS for search in SEARCHES]
CASES += [(method, "wolfe", True) for method in METHODS] + [
    ("cg", search, True) for search in SEARCHES
]


@pytest.mark.parametrize(("method", "search", "jit_compile"), dict.fromkeys(CASES))
def test_every_method_keeps_the_contract(method, search, jit_compile):
    model = keras.Sequential([keras.Input((5,)), keras.layers.Dense(2, dtype="float64")])

    def fit(**options):
        model.set_weights([np.zeros((5, 2)), np.zeros(2)])
        return so.fit(
            model, X, Y, method=method, line_search=search, jit_compile=jit_compile, **options
        )

    # It solves least squares, only ever goes down, and reports the point that the model holds.
    result = fit(gtol=1e-6)
    assert (result.stop, result.compiled) == (so.Stop.CONVERGED, jit_compile)
    np.testing.assert_allclose(result.x, np.linalg.lstsq(DESIGN, Y)[0].ravel(), atol=1e-4)
    assert (np.diff(result.history["loss"]) <= 1e-10).all()
    assert result.loss == pytest.approx(np.mean((DESIGN @ np.vstack(model.get_weights()) - Y) ** 2))

    # It repeats, also when a callback makes it pause after every iteration.
    assert fit(gtol=1e-6, callback=lambda now: None).history["loss"].equals(result.history["loss"])

    # It keeps to each budget, and ends by itself once rounding hides all progress.
    for budget in (2, 3, 11):
        for cost in ("gradients", "iterations", "equivalent_epochs"):
            short = fit(gtol=0, **{f"max_{cost}": budget})
            assert getattr(short, cost) <= budget
    assert fit(gtol=0, max_gradients=10**5).stop is so.Stop.NO_PROGRESS

"""Graphs are reused between calls only where they compute the same."""

import types

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from keras import layers

import secondorder as so
from secondorder.optim.objectives import cache

X = np.random.default_rng(0).normal(size=(30, 4))
Y = X[:, :1] - X[:, 1:2]


def small():
    return keras.Sequential([keras.Input((4,)), layers.Dense(5, "gelu"), layers.Dense(1)])


def test_the_minimum_follows_whatever_the_function_reads():
    class Settings:
        c = 1.0

    module, frame = types.ModuleType("settings"), pd.DataFrame({"c": [1.0]})
    array, variable = np.ones(1), tf.Variable(1.0, dtype="float64")
    module.c, module.tensor = 1.0, tf.constant(1.0, "float64")
    ways = [
        (lambda: Settings.c, lambda c: setattr(Settings, "c", c)),
        (lambda: module.c, lambda c: setattr(module, "c", c)),
        (lambda: frame.loc[0, "c"], lambda c: frame.update(pd.DataFrame({"c": [c]}))),
        (lambda: array, array.fill),
        (lambda: module.tensor, lambda c: setattr(module, "tensor", tf.constant(c, "float64"))),
        (lambda: variable, variable.assign),
    ]
    for read, write in ways:

        def f(x, read=read):
            return tf.reduce_sum((x - read()) ** 2)

        for c in (1.0, 5.0):
            write(c)
            result = so.minimize(f, [0.0])
            assert (result.x[0], result.stop) == (pytest.approx(c), so.Stop.CONVERGED)


def test_a_compiled_loop_follows_a_change_inside_a_branch():
    settings = types.SimpleNamespace()

    def f(x):
        return tf.cond(x[0] > -9, lambda: (x[0] - settings.c) ** 2, lambda: x[0] ** 2)

    for settings.c in (1.0, 5.0):
        assert so.minimize(f, [0.0], "cg", jit_compile=True).x[0] == pytest.approx(settings.c)


def test_a_change_that_only_a_custom_gradient_reads_is_seen():
    settings = types.SimpleNamespace()

    @tf.custom_gradient
    def scaled(x):
        return tf.identity(x), lambda upstream: upstream * settings.factor

    for settings.factor in (1.0, 3.0):
        result = so.minimize(lambda x: tf.reduce_sum(scaled(x)), [0.0], "sgd", max_iterations=1)
        assert result.x[0] == pytest.approx(-0.01 * settings.factor)


def test_a_private_attribute_of_a_model_takes_effect():
    class Shrunk(keras.Model):
        def __init__(self):
            super().__init__()
            self.dense, self._strength = layers.Dense(1, use_bias=False), 0.0

        def call(self, x):
            self.add_loss(self._strength * tf.reduce_sum(self.dense.kernel**2))
            return self.dense(x)

    model = Shrunk()
    model.dense.build(X.shape)
    for model._strength in (0.0, 2.0):
        ridge = np.linalg.solve(X.T @ X / 30 + model._strength * np.eye(4), X.T @ Y[:, 0] / 30)
        np.testing.assert_allclose(so.fit(model, X, Y).x, ridge, atol=1e-3)


@pytest.mark.parametrize("method", ["pcg", "adam"])
def test_fresh_models_of_one_shape_share_their_graphs_and_nothing_else(method):
    first, second = small(), small()
    second.set_weights(first.get_weights())
    alone = so.fit(first, X, Y, method=method, max_gradients=9)
    so.fit(small(), 2 * X, -Y, method=method, max_gradients=9)
    again = so.fit(second, X, Y, method=method, max_gradients=9)
    assert again.compile_seconds == 0
    assert again.history["loss"].equals(alone.history["loss"])


def test_only_a_few_graphs_are_kept():
    for c in range(cache.GRAPHS_KEPT + 2):
        so.minimize(lambda x, c=c: tf.reduce_sum((x - c) ** 2), [0.5], max_gradients=1)
    assert len(cache._graphs) == cache.GRAPHS_KEPT


def test_only_a_long_run_of_a_small_model_is_compiled():
    def f(x):
        return tf.reduce_sum((x - 1) ** 2)

    assert not so.minimize(f, [0.0], "cg").compiled
    assert so.minimize(f, [0.0], "cg", max_gradients=10**5).compiled
    assert not so.minimize(f, [0.0], "cg", max_seconds=5).compiled
    assert not so.minimize(f, [0.0], "cg", max_gradients=10**5, jit_compile=False).compiled
    assert not so.minimize(f, np.zeros(2 * 10**6), "cg", max_gradients=10**5).compiled


def test_float32_is_true_inside_a_call_and_the_setting_is_restored():
    enabled = tf.config.experimental.tensor_float_32_execution_enabled
    seen = []

    def f(x):
        seen.append(enabled())
        return tf.reduce_sum(x**4)

    def fail(now):
        seen.append(enabled())
        raise LookupError

    tf.config.experimental.enable_tensor_float_32_execution(True)
    with pytest.raises(LookupError):
        so.minimize(f, [2.0], callback=fail)
    assert seen == [False, False] and enabled()

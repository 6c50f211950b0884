"""The private attributes of Keras that the optimiser reads, because no public one serves."""

import keras
import numpy as np
from keras import layers


def test_flatten_layers_reaches_inside_custom_layers():
    class Wrapper(layers.Layer):
        def __init__(self):
            super().__init__()
            self.inner = layers.Activation("tanh")

    wrapper = Wrapper()
    assert wrapper.inner in keras.Sequential([wrapper])._flatten_layers()


def test_nodes_by_depth_lists_each_call_of_a_shared_layer():
    inputs, shared = keras.Input((2,)), layers.Dense(2)
    model = keras.Model(inputs, shared(shared(inputs)))
    nodes = [node for level in model._nodes_by_depth.values() for node in level]
    assert [len(node.input_tensors) for node in nodes if node.operation is shared] == [1, 1]


def test_an_output_carries_its_mask():
    output = layers.Embedding(3, 2, mask_zero=True)(np.array([[1, 0]]))
    assert np.array(output._keras_mask).tolist() == [[True, False]]


def test_an_optimizer_finds_the_index_of_a_variable():
    variables = [keras.Variable(0.0), keras.Variable(0.0)]
    optimizer = keras.optimizers.SGD()
    optimizer.build(variables)
    assert optimizer._get_variable_index(variables[1]) == 1


def test_an_optimizer_holds_its_exclusions_from_weight_decay():
    variable, optimizer = keras.Variable(0.0), keras.optimizers.AdamW()
    optimizer.exclude_from_weight_decay(var_list=[variable], var_names=["bias"])
    assert optimizer._var_key(variable) in optimizer._exclude_from_weight_decay
    assert optimizer._exclude_from_weight_decay_pattern.pattern == "bias"


def test_a_model_holds_its_loss_weights():
    model = keras.Sequential([keras.Input((2,)), layers.Dense(1)])
    model.compile(loss="mse", loss_weights=[3])
    assert model._compile_config.config["loss_weights"] == [3]
    assert model._compile_metrics is None
    model.compile(loss="mse", metrics=["mae"], weighted_metrics=[])
    metrics = model._compile_metrics
    assert (metrics._user_metrics, metrics._user_weighted_metrics) == (["mae"], [])

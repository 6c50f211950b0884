"""The spectral convolution, the image networks, and their training."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import keras
import numpy as np
import pytest
import scipy.ndimage
import tensorflow as tf
from image_trees import OFFICIAL, own_folder, picture

import secondorder as so
from secondorder.data import images, layouts
from secondorder.models.epochs import Steps, Trainer
from secondorder.models.residual import Residual
from secondorder.models.self_attention import SelfAttention
from secondorder.models.transformer import Transformer, restart
from secondorder.models.vision_layers import CROP, Positions, View, random_views
from secondorder.runs import checkpoint
from secondorder.runs.spec import Context
from secondorder.studies import attention, published
from secondorder.studies.shallow import grid as shallow
from secondorder.studies.study import Study


def outputs_and_gradients(layer, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = layer(x)
        loss = tf.reduce_sum(tf.sin(y))
    return [y, *tape.gradient(loss, [x, *layer.trainable_variables])]


def assert_alike(ours, theirs, x, tolerance):
    for a, b in zip(outputs_and_gradients(ours, x), outputs_and_gradients(theirs, x), strict=True):
        np.testing.assert_allclose(a, b, atol=tolerance * np.abs(b).max())


@pytest.mark.parametrize("seed", range(12))
def test_the_spectral_convolution_is_conv2d(seed):
    rng = np.random.default_rng(seed)
    kernel = (16, 16) if seed == 0 else tuple(rng.integers(1, 10, 2).tolist())
    batch = 64 if seed % 3 == 1 else 3  # 64 is padded
    shape = (2, 32, 32, 1) if seed == 0 else (batch, *rng.integers(1, 12, 2), rng.integers(1, 4))
    dtype = "float64" if seed % 4 == 3 else "float32"
    options = {"use_bias": bool(seed % 2), "activation": "tanh", "dtype": dtype}
    ours = so.SpectralConv2D(1 + seed % 3, kernel, **options)
    theirs = keras.layers.Conv2D(1 + seed % 3, kernel, padding="same", **options)
    x = tf.constant(rng.normal(size=shape), dtype)
    for layer in (ours, theirs):
        layer.build(x.shape)
    for layer, weights in zip(
        (ours, theirs), [[0.1 * rng.normal(size=w.shape) for w in theirs.weights]] * 2, strict=True
    ):
        layer.set_weights(weights)
    assert_alike(ours, theirs, x, 1e-12 if dtype == "float64" else 3e-5)


def test_a_model_with_it_saves_and_loads(tmp_path):
    model = keras.Sequential([keras.Input((6, 5, 2)), so.SpectralConv2D(3, 4, activation="relu")])
    model.save(tmp_path / "model.keras")
    x = np.random.default_rng(0).normal(size=(5, 6, 5, 2))
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_allclose(loaded.predict(x, batch_size=2, verbose=0), model(x), atol=1e-5)


@pytest.mark.parametrize("option", [{"padding": "valid"}, {"strides": 2}, {"dilation_rate": 2}])
def test_it_refuses_what_it_cannot_compute(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        so.SpectralConv2D(1, 3, **option)


def test_layers_at_one_depth_start_alike():
    short, long = Residual("parallel", 1, 2, 4).start(0), Residual("sequential", 3, 2, 4).start(0)
    assert all(np.array_equal(short[i], long[i]) for i in (0, 2, -2))


def test_table_5_1_comes_out_to_the_printed_digits():
    for row in published.table("table_5_1").itertuples():
        for channels, examples, printed in ((1, 60_000, row.q_mnist), (3, 50_000, row.q_cifar10)):
            model = Residual("sequential", 16, row.n_filters, 16, channels=channels).build()
            q = so.determination_ratio(model, examples)
            assert (np.floor(q * 1000) / 1000 if row.n_filters == 32 else round(q, 3)) == printed


def test_the_transformer_gives_all_43_plotted_ratios():
    points = published.attention()
    assert len(points) == 43
    for point in points.itertuples():
        run = attention.published_run(point.dataset, point.heads, point.encoders)
        assert run.q == pytest.approx(point.q, rel=0.01)
        if (point.heads, point.encoders) in ((4, 1), (2, 4)):
            assert run.network.build().count_params() == run.network.parameters


@pytest.mark.parametrize("heads, queries, dropout", [(1, 5, 0.0), (3, 5, 0.0), (1, 1, 0.5)])
def test_the_rearranged_attention_is_keras_attention(heads, queries, dropout):
    rng = np.random.default_rng(heads)
    ours = SelfAttention(heads, 4, 5, queries, keras.layers.Dropout(dropout, seed=1))
    ours.build((None, 4))
    ours.set_weights([0.5 * rng.normal(size=w.shape) for w in ours.weights])
    plain = keras.layers.MultiHeadAttention(heads, 4, dropout=dropout, seed=1)
    plain.build((None, queries, 4), (None, 5, 4))
    plain.set_weights(ours.get_weights())

    def rearranged(rows):
        return ours(rows, training=True)

    def theirs(rows):
        x = tf.reshape(rows, (2, 5, 4))
        return tf.reshape(plain(x[:, :queries], x, training=True), (-1, 4))

    rearranged.trainable_variables = ours.trainable_variables
    theirs.trainable_variables = plain.trainable_variables
    x = tf.constant(rng.normal(size=(10, 4)), "float32")
    found = (outputs_and_gradients(layer, x) for layer in (rearranged, theirs))
    for a, b in zip(*found, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-4)


def test_a_class_token_gives_what_the_first_of_all_the_tokens_would():
    network = Transformer(8, 4, 6, 1, 10, heads=2, encoders=2, class_token=True)
    ours, layers = network.build(), keras.layers
    assert ours.count_params() == network.parameters
    patches = keras.Input((4, 16))
    z = layers.Dense(6)(patches)
    z = Positions()(keras.ops.concatenate([0 * z[:, :1], z], axis=1))
    for _ in range(2):
        normed = layers.LayerNormalization(epsilon=1e-6)(z)
        z = z + layers.MultiHeadAttention(2, 6)(normed, normed)
        z = z + layers.Dense(6)(layers.Dense(6, "gelu")(layers.LayerNormalization(epsilon=1e-6)(z)))
    plain = keras.Model(patches, layers.Dense(10)(layers.LayerNormalization(epsilon=1e-6)(z)[:, 0]))
    plain.set_weights(ours.get_weights())
    x = np.random.default_rng(0).random((3, 8, 8, 1), "float32")
    cut = x.reshape(3, 2, 4, 2, 4).swapaxes(2, 3).reshape(3, 4, 16)
    np.testing.assert_allclose(ours(x), plain(cut), atol=1e-4)


def test_dropout_draws_anew_in_every_step_and_is_off_in_an_evaluation():
    model = Transformer(8, 4, 6, 1, 10, heads=1, encoders=1, dropout=0.5).build()
    x, rows = np.random.default_rng(0).random((5, 8, 8, 1), "float32"), np.arange(5)
    standing_still = Trainer(model, keras.optimizers.SGD(0.0))
    losses = [standing_still(x, rows, Steps.of([(rows,), (rows,)])) for _ in range(2)]
    assert len(np.unique(losses)) == 4
    assert np.array_equal(model.predict_on_batch(x), model.predict_on_batch(x))


def test_a_transformers_start_depends_on_its_seed_alone():
    models = [tiny_transformer("cub200").network.build() for _ in range(3)]
    for model, seed in zip(models, (0, 0, 1), strict=True):
        restart(model, seed)
    first, again, other = (np.concatenate(m.get_weights(), axis=None) for m in models)
    assert np.array_equal(first, again) and not np.array_equal(first, other)


@pytest.mark.parametrize("older", [False, True])
def test_a_transformer_starts_as_wide_as_keras_draws_it(older):
    model = Transformer(8, 4, 32, 1, 10, heads=4, encoders=1).build()
    kernels = [weight for weight in model.weights if weight.name == "kernel"]
    # Told only a shape, today's initializer still counts the inputs and outputs as Keras 2.9 did.
    drawn = [keras.initializers.GlorotUniform(0)(k.shape) if older else k.numpy() for k in kernels]
    restart(model, 0, older)
    widths = [np.abs(kernel.numpy()).max() for kernel in kernels]
    assert widths == pytest.approx([np.abs(kernel).max() for kernel in drawn], rel=0.05)


def test_the_reduced_grids_span_the_ratios_that_the_claims_need():
    for dataset in ("mnist", "cifar100", "cub50"):
        q = [
            run.q
            for run in Study("attention", {"scale": "book", "datasets": dataset}).specs.values()
        ]
        assert min(q) < 1 and max(q) > 4


def test_a_view_is_scipys_affine_transform():
    rng = np.random.default_rng(0)
    pictures, views = rng.random((4, 10, 10, 1), "float32"), random_views(4, rng)
    views[0] = 0
    for x, (angle, right, down), seen in zip(pictures, views, View()(pictures, views), strict=True):
        matrix = CROP * np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        offset = 4.5 + 10 * np.array([down, right]) - matrix @ [4.5, 4.5]
        expected = scipy.ndimage.affine_transform(
            x[..., 0], matrix, offset, order=1, mode="reflect"
        )
        np.testing.assert_allclose(seen[..., 0], expected, atol=1e-5)


def tiny_transformer(dataset, **changes):
    sizes = {"examples": 12, "test_examples": 6, "classes": 3, "side": 4, "patch": 2, "width": 16}
    run = attention.published_run("cub200", heads=1, encoders=1)
    return replace(run, dataset=dataset, batch=3, epochs=12, **sizes | changes)


def test_an_official_layout_trains_end_to_end(tmp_path, monkeypatch):
    name = "imagenet"  # The data's own tests show that every layout gives the same pictures.
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")
    for (archive, *_), content in zip(layouts.LAYOUTS[name].parts, OFFICIAL[name](), strict=True):
        (tmp_path / archive).write_bytes(content)
    assert tiny_transformer(name).run(Context(tmp_path)).measurements["test_accuracy"] == 1


@pytest.mark.parametrize(
    "study, given", [("shallow", {"parts": "depth"}), ("attention", {"dropout": 0.5})]
)
def test_an_interrupted_run_resumes_to_the_same_numbers(tmp_path, monkeypatch, study, given):
    run = next(iter(Study(study, given | {"epochs": 3}).specs.values()))
    whole, save, saved = run.run(Context()), checkpoint.save, []

    def save_and_stop(path, arrays, notes):
        save(path, arrays, notes)
        saved.append(notes["epoch"])
        if notes["epoch"] == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoint, "save", save_and_stop)
    with pytest.raises(KeyboardInterrupt):
        run.run(Context(checkpoints=tmp_path))
    resumed = run.run(Context(checkpoints=tmp_path))
    assert saved == [1, 2, 3] and resumed.earlier_seconds[1] > 0
    assert (resumed.measurements, resumed.curve) == (whole.measurements, whole.curve)


def test_kept_pictures_are_decoded_once_and_train_like_streamed_ones(tmp_path, monkeypatch):
    decoded, decode, losses, counts = [], images.decode, [], []
    monkeypatch.setattr(images, "decode", lambda *given: decoded.append(1) or decode(*given))
    for limit in (10**6, 0):
        monkeypatch.setattr(images, "MOST_BYTES", limit)
        study = Study("attention", {"pictures": own_folder(tmp_path / str(limit))})
        run = replace(study.grid["networks"][0], batch=5)
        losses.append(run.run(Context()).curve["loss"])
        counts.append(len(decoded))
    assert counts[0] == run.examples + run.test_examples < counts[1] - counts[0]
    assert losses[0] == pytest.approx(losses[1], rel=1e-5)


def test_own_pictures_are_keyed_by_content_not_by_place(tmp_path):
    def keys(folder):
        return Study("attention", {"pictures": folder}).specs.keys()

    first, second = own_folder(tmp_path / "a"), own_folder(tmp_path / "b")
    assert keys(first) == keys(second)
    (second / "train" / "class 0" / "picture 0.jpg").write_bytes(picture(1))
    assert not keys(first) & keys(second)


def test_image_studies_run_on_jax_alone(tmp_path):
    own_folder(tmp_path / "pictures")
    script = """if True:
        import sys
        sys.modules.update(dict.fromkeys(["tensorflow", "dask", "distributed", "papermill"]))
        from secondorder.cli import app
        common = ["--scale", "quick", "--workers", "1", "--results", "r"]
        wide = ["-p", "parts", "filters", "-p", "kernel", "20"]  # too wide for the engine
        app(["run", "shallow", *wide, *common], standalone_mode=False)
        own = ["-p", "pictures", "pictures", "-p", "class_token", "true", "-p", "dropout", "0.1"]
        app(["run", "attention", *own, "--only", "encoders=2", *common], standalone_mode=False)
    """
    environment = os.environ | {"KERAS_BACKEND": "jax", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    records = [
        json.loads(line) for path in sorted(tmp_path.glob("r/*.jsonl")) for line in path.open()
    ]
    assert len(records) == 1 + 2 and str(tmp_path) not in str(records)
    assert all("tensorflow" not in record["provenance"]["versions"] for record in records)
    assert all(record["provenance"]["tf32"] is False for record in records)
    assert not list(tmp_path.glob("r/checkpoints/*"))
    on_tensorflow = shallow.ResidualRun(**records[-1]["spec"]).run(Context())
    assert records[-1]["curve"]["loss"] == pytest.approx(on_tensorflow.curve["loss"], rel=1e-2)

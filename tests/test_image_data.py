"""Image sets in their official formats, made up small."""

import functools
import hashlib
import http.server
import io
import pickle
import tarfile
import threading
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from image_trees import OFFICIAL, own_folder, picture, tar
from PIL import Image

from secondorder.data import downloads, images, layouts, small_images
from secondorder.data.downloads import Archive, DataError
from secondorder.data.small_images import Source, canonical, fingerprint

RNG = np.random.default_rng(0)
SPLITS = [(RNG.integers(0, 256, (n, 32, 32, 3), "uint8"), RNG.integers(0, 10, n)) for n in (20, 8)]
SORTED = [canonical(*split) for split in SPLITS]


def cifar_archive(name, kind):
    files = {"cifar/batches.meta": b"names"}
    stems = ("data_batch_1", "test_batch") if name == "cifar10" else ("train", "test")
    for stem, (x, y) in zip(stems, SPLITS, strict=True):
        pixels = x.transpose(0, 3, 1, 2).reshape(len(x), -1)
        if kind == "python":
            key = b"labels" if name == "cifar10" else b"fine_labels"
            files[f"cifar/{stem}"] = pickle.dumps({b"data": pixels, key: y.tolist()})
        else:
            coarse = [y // 5] if name == "cifar100" else []
            files[f"cifar/{stem}.bin"] = (
                np.column_stack([*coarse, y, pixels]).astype("uint8").tobytes()
            )
    return tar(files, "gz")


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")


@pytest.fixture
def server(tmp_path):
    (folder := tmp_path / "served").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever, daemon=True).start()
        yield folder, f"http://127.0.0.1:{running.server_port}/"
        running.shutdown()


@pytest.fixture
def official(monkeypatch, server):
    """Makes a small archive the official one, served on loopback."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def declare(name="cifar10", kind="binary"):
        content = cifar_archive(name, kind)
        archive = Archive(f"{kind}.tar.gz", server[1], hashlib.sha256(content).hexdigest())
        prefixes = tuple(
            (n, fingerprint(x[:n], y[:n])) for n, (x, y) in zip((10, 4), SORTED, strict=True)
        )
        monkeypatch.setitem(
            small_images.SOURCES, name, Source((32, 32, 3), (20, 8), prefixes, (archive,))
        )
        (server[0] / archive.name).write_bytes(content)
        return server[0] / archive.name

    return declare


def save_npz(path, splits):
    (x, y), (new_x, new_y) = splits
    np.savez(path, x_train=x, y_train=y[:, None], x_test=new_x, y_test=new_y)


def test_the_canonical_order_is_by_the_hash_of_the_pixels():
    hashes = [hashlib.sha256(x.tobytes()).hexdigest() for x in SORTED[0][0]]
    assert hashes == sorted(hashes)


@pytest.mark.parametrize("name", ["cifar10", "cifar100"])
@pytest.mark.parametrize("kind", ["binary", "python"])
def test_an_archive_and_a_shuffled_prefix_give_the_same_subset(official, tmp_path, name, kind):
    archive = official(name, kind)
    save_npz(
        tmp_path / f"{name}_subset.npz",
        [(x[n::-1], y[n::-1]) for n, (x, y) in zip((9, 3), SORTED, strict=True)],
    )
    for folder in (archive.parent, tmp_path):
        for (x, y), (all_x, all_y), n in zip(
            small_images.load(name, (6, 3), folder), SORTED, (6, 3), strict=True
        ):
            assert np.array_equal(x, all_x[:n]) and np.array_equal(y, all_y[:n])


def test_a_download_is_checked_and_kept(official):
    served = official()
    whole = served.read_bytes()
    served.write_bytes(whole[:-20])
    with pytest.raises(DataError, match="checksum is wrong"):
        small_images.load("cifar10", (20, 8), None)
    served.unlink()
    with pytest.raises(DataError, match="Fetch it yourself"):
        small_images.load("cifar10", (20, 8), None)
    assert not list(downloads.cache().iterdir())
    served.write_bytes(whole)
    small_images.load("cifar10", (20, 8), None)
    served.unlink()
    assert np.array_equal(small_images.load("cifar10", (20, 8), None)[0][0], SORTED[0][0])


def test_missing_cut_and_wrong_data_say_what_to_fetch(official, tmp_path):
    whole = official().read_bytes()

    def refused(cause, counts=(6, 3)):
        with pytest.raises(DataError, match=f"{cause}.*Put http://127.0.0.1.*binary.tar.gz"):
            small_images.load("cifar10", counts, tmp_path)

    refused("no copy")
    copy = tmp_path / "cifar10.npz"
    save_npz(copy, [(x, (y + 1) % 10) for x, y in SPLITS])
    refused("are not those of cifar10")
    save_npz(copy, [(x[:12], y[:12]) for x, y in SORTED])
    refused("20 are needed", (11, 3))
    copy.write_bytes(copy.read_bytes()[:5000])
    refused("not a whole")
    copy.unlink()
    (tmp_path / "binary.tar.gz").write_bytes(whole[:-20])
    refused("cut short")


@pytest.mark.parametrize("name", OFFICIAL)
@pytest.mark.parametrize("unpacked", [False, True])
def test_official_layouts_label_every_picture(tmp_path, name, unpacked):
    for (archive, folder), content in zip(
        layouts.LAYOUTS[name].parts, OFFICIAL[name](), strict=True
    ):
        if not unpacked:
            (tmp_path / archive).write_bytes(content)
            continue
        with tarfile.open(fileobj=io.BytesIO(content)) as packed:
            inside = all(member.startswith(f"{folder}/") for member in packed.getnames())
            packed.extractall(tmp_path / ("" if inside else folder), filter="data")
        for inner in (tmp_path / folder).glob("*.tar"):
            with tarfile.open(inner) as packed:
                packed.extractall(inner.with_suffix(""), filter="data")
    data = images.load(name, (12, 6), 8, tmp_path)
    for split in (data.train, data.test):
        x, y = next(split.batches(12))
        assert np.array_equal(x.mean((1, 2)).argmax(1), y) and set(y) == {0, 1, 2}
    with pytest.raises(DataError, match="has 13 training"):
        images.load(name, (13, 6), 8, tmp_path)


def test_a_missing_or_cut_archive_is_named(tmp_path):
    with pytest.raises(DataError, match="ILSVRC2012_img_train.tar"):
        layouts.index("imagenet", tmp_path)
    for (archive, _), content in zip(
        layouts.LAYOUTS["places365"].parts, OFFICIAL["places365"](), strict=True
    ):
        (tmp_path / archive).write_bytes(content[:3072])
    with pytest.raises(DataError, match="train_256_places365standard.tar is cut short"):
        layouts.index("places365", tmp_path)


def test_odd_pictures_load_and_stray_files_are_skipped(tmp_path):
    own_folder(tmp_path)
    folder, grey = tmp_path / "train" / "class 0", Image.new("L", (9, 5), 128)
    grey.save(folder / "a-grey.JPG")
    grey.convert("CMYK").save(folder / "b-cmyk.jpeg")
    grey.convert("P").save(folder / "c-really-png.JPEG", "PNG")
    Image.fromarray(np.full((4, 4), 128 * 257, "uint16")).save(folder / "d-16-bit.png")
    for stray in (".DS_Store", "._a-grey.JPG", "Thumbs.db", "notes.txt", "../.DS_Store"):
        (folder / stray).write_text("stray")
    data = images.streamed(layouts.own_folder(tmp_path), 6)
    assert len(data.train) == 12 + 4
    assert next(data.train.batches(4))[0] == pytest.approx(np.full((4, 6, 6, 3), 0.5), abs=0.02)
    (folder / "e-cut.jpg").write_bytes(picture(0)[:200])
    with pytest.raises(DataError, match="e-cut.jpg"):
        list(images.streamed(layouts.own_folder(tmp_path), 6).train.batches(4))


def test_shuffling_mixes_sorted_classes_and_pixels_are_not_kept(tmp_path):
    index = layouts.own_folder(own_folder(tmp_path))
    peaks = []
    for copies in (10, 100):
        many = replace(index, train=[entry for entry in index.train for _ in range(copies)])
        split, rng = images.streamed(many, 64).train, np.random.default_rng(0)
        tracemalloc.start()
        mixed = [len(set(y)) for _, y in split.batches(30, rng)]
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert set(mixed) == {3}
    assert peaks[1] < 1.2 * peaks[0]

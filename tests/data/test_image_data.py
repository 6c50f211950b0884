"""Image sets in their official formats, made up small."""

import functools
import hashlib
import http.server
import io
import pickle
import struct
import tarfile
import threading
import tracemalloc
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from image_trees import OFFICIAL, own_folder, picture, tar
from PIL import Image, ImageOps

from secondorder.data import downloads, images, layouts, small_images
from secondorder.data.downloads import Archive, DataError
from secondorder.data.members import members
from secondorder.data.small_images import SmallSet, canonical, fingerprint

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
    monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda seconds: None))
    monkeypatch.setenv("no_proxy", "127.0.0.1")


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

    def declare(name="cifar10", kind="binary"):
        content = cifar_archive(name, kind)
        archive = Archive(f"{kind}.tar.gz", (server[1],), hashlib.sha256(content).hexdigest())
        prefixes = tuple(
            (n, fingerprint(x[:n], y[:n])) for n, (x, y) in zip((10, 4), SORTED, strict=True)
        )
        monkeypatch.setitem(
            small_images.SOURCES, name, SmallSet((32, 32, 3), (20, 8), prefixes, (archive,))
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
    with pytest.raises(DataError, match="status 404.*Fetch it yourself"):
        small_images.load("cifar10", (20, 8), None)
    assert not list(downloads.cache().iterdir())
    served.write_bytes(whole)
    small_images.load("cifar10", (20, 8), None)
    served.unlink()
    assert np.array_equal(small_images.load("cifar10", (20, 8), None)[0][0], SORTED[0][0])


def test_a_download_is_tried_again_and_then_at_the_next_site(capfd):
    content, asked = bytes(1000), []
    answers = [(503, 0)] * 3 + [(200, 900), (200, 1000)] + [(503, 0)] * 6

    class Flaky(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            status, sent = answers[len(asked)]
            asked.append(self.path)
            self.send_response(status)
            self.send_header("Content-Length", str(len(content) * (status == 200)))
            self.end_headers()
            self.wfile.write(content[:sent])

    with http.server.HTTPServer(("127.0.0.1", 0), Flaky) as running:
        threading.Thread(target=running.serve_forever, daemon=True).start()
        sites = tuple(f"http://127.0.0.1:{running.server_port}/{site}/" for site in "ab")
        try:
            archive = Archive("x", sites, hashlib.sha256(content).hexdigest())
            assert archive.download().read_bytes() == content
            assert asked == ["/a/x"] * 3 + ["/b/x"] * 2 and "100%" in capfd.readouterr().err
            with pytest.raises(DataError, match=r"a/y \(status 503.*b/y \(status 503"):
                replace(archive, name="y").download()
        finally:
            running.shutdown()


def test_keras_mirror_is_asked_first():
    for source in small_images.SOURCES.values():
        assert "tf-keras-datasets" in source.archives[0].url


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
    for (archive, folder, *_), content in zip(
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


def unpack(content, folder):
    with tarfile.open(fileobj=io.BytesIO(content)) as packed:
        packed.extractall(folder, filter="data")


@pytest.mark.parametrize(
    "name, folders, renamed",
    [
        ("imagenet", ["", "", ""], {}),  # one `tar xf` for each archive
        ("imagenet", ["ILSVRC2012_img_train", "ILSVRC2012_img_val", ""], {}),
        ("imagenet", ["train", "val", ""], {}),
        ("places365", ["", "", ""], {}),
        ("places365", ["", "", ""], {"data_256": "data_256_standard"}),  # as torchvision has it
    ],
)
def test_unpacked_trees_give_what_the_archives_give(tmp_path, name, folders, renamed):
    packed, tree = tmp_path / "packed", tmp_path / "tree"
    packed.mkdir()
    parts = zip(layouts.LAYOUTS[name].parts, OFFICIAL[name](), folders, strict=True)
    for (archive, *_), content, folder in parts:
        (packed / archive).write_bytes(content)
        unpack(content, tree / folder)
    for old, new in renamed.items():
        (tree / old).rename(tree / new)
    found, expected = (layouts.index(name, root).fingerprint(True) for root in (tree, packed))
    assert found == expected


@pytest.mark.parametrize("suffix, top", [(".tar.gz", "."), (".tar.gz", "birds"), (".tar", "birds")])
def test_cub50_may_be_a_tarred_folder(tmp_path, suffix, top):
    folder = own_folder(tmp_path / "birds")
    mode = "w:gz" if suffix.endswith("gz") else "w"
    with tarfile.open(tmp_path / f"cub200_first50_subset{suffix}", mode) as archive:
        archive.add(folder, top)
    expected = layouts.own_folder(folder).fingerprint(True)
    assert layouts.index("cub50", tmp_path).fingerprint(True) == expected


def test_cub50_is_the_first_fifty_species_of_the_official_archive(tmp_path):
    (content,) = OFFICIAL["cub200"](species=(49, 50, 51))
    (tmp_path / "CUB_200_2011.tgz").write_bytes(content)
    found = layouts.index("cub50", tmp_path)
    assert [y for _, y in found.train] == [48] * 4 + [49] * 4
    assert [y for _, y in found.test] == [48, 48, 49, 49]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_malformed_exif_tag_does_not_keep_a_picture_from_turning_upright(tmp_path, orientation):
    turned = struct.pack("<HHII", 0x0112, 3, 1, orientation)
    resolution_as_text = struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    stored = Image.fromarray(RNG.integers(0, 256, (8, 8, 3), "uint8"))
    for name, tags in {"odd.jpg": [turned, resolution_as_text], "clean.jpg": [turned]}.items():
        exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(tags)) + b"".join(tags) + bytes(4)
        stored.save(tmp_path / name, exif=exif)
    expected = ImageOps.exif_transpose(Image.open(tmp_path / "clean.jpg"))
    assert np.array_equal(images.decode(*members(tmp_path / "odd.jpg"), 8), expected)


def test_a_missing_or_cut_archive_is_named(tmp_path):
    with pytest.raises(DataError, match="ILSVRC2012_img_train.tar"):
        layouts.index("imagenet", tmp_path)
    for (archive, *_), content in zip(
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


def test_shuffling_mixes_sorted_classes_and_a_large_set_is_not_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "MOST_BYTES", 1e6)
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

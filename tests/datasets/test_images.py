import functools
import gzip
import hashlib
import http.server
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lamella import datasets
from lamella.datasets import named
from lamella.datasets.idx import FILES
from tests.datasets.images import idx_bytes, image_set, write_idx_folder


def assert_is_the_image_set(dataset):
    for got, expected in zip((dataset.X, dataset.y, dataset.X_test, dataset.y_test), image_set(), strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize(
    "rename",
    [str, str.upper, lambda name: name.replace("-idx", ".idx"), lambda name: f"emnist-{name.removesuffix('.gz')}"],
)
def test_idx_folder(tmp_path, zipped, rename):
    for path in list(write_idx_folder(tmp_path, zipped=zipped).iterdir()):
        path.rename(path.with_name(rename(path.name)))
    assert_is_the_image_set(datasets.load(tmp_path))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[:-1], "cut short"),
        (lambda content: content[:9], "cut short"),
        (lambda content: gzip.compress(content)[:-20], "cut short"),
        (lambda content: content + b"\0", "holds more"),
        (lambda content: b"<html>" + content, "not an IDX file"),
        (lambda content: b"", "not an IDX file"),
        (lambda content: content[:4] + b"\xff" * 12, "claims the shape"),
        (lambda content: idx_bytes(image_set()[0][:-1]), "119 inputs but 120 labels"),
        (lambda content: idx_bytes(image_set()[0][:, :4]), r"shape \(4, 5\), but test inputs \(6, 5\)"),
    ],
)
def test_a_damaged_idx_file_is_named(tmp_path, damage, message):
    path = write_idx_folder(tmp_path) / FILES[0]
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=message):
        datasets.load(tmp_path)


@settings(derandomize=True, database=None, max_examples=150, deadline=None)
@given(st.integers(0, 35), st.binary(max_size=4), st.integers(0, 4), st.booleans())
def test_any_damage_gives_an_array_or_a_message(tmp_path_factory, position, inserted, removed, zipped):
    content = idx_bytes(np.arange(24, dtype=np.uint8).reshape(2, 3, 4))
    content = gzip.compress(content, mtime=0) if zipped else content
    path = tmp_path_factory.getbasetemp() / "damaged"
    path.write_bytes(content[:position] + inserted + content[position + removed :])
    try:
        result = datasets.read_idx(path).nbytes
    except ValueError as error:
        result = str(error)
    assert result.startswith("damaged ") if isinstance(result, str) else result <= 36


def test_a_missing_idx_file_is_named(tmp_path):
    (write_idx_folder(tmp_path) / FILES[3]).unlink()
    with pytest.raises(ValueError, match=f"has no {FILES[3]}"):
        datasets.load(tmp_path)


@pytest.mark.parametrize(
    "names", ["x_train y_train x_test y_test", "X y X_test y_test", "train_images train_labels test_images test_labels"]
)
def test_npz(tmp_path, names):
    np.savez(tmp_path / "a.npz", **dict(zip(names.split(), image_set(), strict=True)))
    assert_is_the_image_set(datasets.load(tmp_path / "a.npz"))


def test_bad_npz(tmp_path):
    path = tmp_path / "a.npz"
    for arrays, message in (({"a": [1]}, "needs arrays X and y"), ({"X": np.array([{}]), "y": [1]}, "Object arrays")):
        np.savez(path, **arrays)
        with pytest.raises(ValueError, match=message):
            datasets.load(path)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ValueError, match=r"Cannot read a\.npz"):
        datasets.load(path)


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves the image set as "mnist", on the loopback interface."""
    folder, requests = write_idx_folder(tmp_path / "served", zipped=True), []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *args):
            requests.append(self.path)

    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder)) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        sums = tuple("md5:" + hashlib.md5((folder / f"{name}.gz").read_bytes()).hexdigest() for name in FILES)
        monkeypatch.setitem(named.DOWNLOADS, "mnist", named.Download(f"http://127.0.0.1:{httpd.server_port}/", sums))
        monkeypatch.setenv("LAMELLA_DATA", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        httpd.requests = requests
        yield httpd
        httpd.shutdown()


@pytest.mark.parametrize("damage", [lambda content: content[:50], lambda content: b"<html>"])
def test_a_download_is_cached_and_fetched_again_if_damaged(server, tmp_path, damage):
    assert_is_the_image_set(datasets.load("mnist"))
    assert_is_the_image_set(datasets.load("MNIST"))
    assert len(server.requests) == 4
    cached = tmp_path / "cache" / "mnist" / f"{FILES[0]}.gz"
    cached.write_bytes(damage(cached.read_bytes()))
    assert_is_the_image_set(datasets.load("mnist"))
    assert server.requests[4:] == [f"/{FILES[0]}.gz"]


def test_a_download_with_the_wrong_sum_is_refused(server, tmp_path):
    (tmp_path / "served" / f"{FILES[1]}.gz").write_bytes(b"other")
    with pytest.raises(OSError, match="checksum"):
        datasets.load("mnist")


def test_offline_the_error_says_to_give_a_folder(server):
    server.shutdown()
    server.server_close()
    with pytest.raises(OSError, match="give their folder"):
        datasets.load("mnist")

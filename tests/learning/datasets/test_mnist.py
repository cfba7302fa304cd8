"""Loading MNIST from a directory and from a local HTTP server."""

import gzip
import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

import invscat
from invscat.learning.datasets import mnist

FILE_NAME = mnist.IMAGE_FILES["train"].name
IMAGES = np.random.default_rng(0).integers(256, size=(3, 28, 28), dtype=np.uint8)
FILE_CONTENT = bytes(16) + IMAGES.tobytes()


@pytest.fixture
def archive_path(tmp_path, monkeypatch):
    """A compressed training file of three random images, whose hash the reader accepts."""
    monkeypatch.setitem(
        mnist.IMAGE_FILES, "train", mnist.ImageFile(FILE_NAME, hashlib.md5(FILE_CONTENT).hexdigest())
    )
    path = tmp_path / f"{FILE_NAME}.gz"
    path.write_bytes(gzip.compress(FILE_CONTENT))
    return path


@pytest.fixture
def mirror_url(tmp_path, monkeypatch):
    """The URL of a local server for the temporary directory."""
    monkeypatch.setattr("pooch.os_cache", lambda project: tmp_path / "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_download_is_verified_and_cached(archive_path, mirror_url):
    archive_path.write_bytes(gzip.compress(FILE_CONTENT[:-1] + b"x"))
    with pytest.raises(invscat.InputError, match="wrong hash"):
        mnist.load_digits("train", mirror_url)
    archive_path.write_bytes(gzip.compress(FILE_CONTENT))
    assert np.array_equal(mnist.load_digits("train", mirror_url), IMAGES)
    archive_path.unlink()
    assert np.array_equal(mnist.load_digits("train", mirror_url), IMAGES)
    with pytest.raises(invscat.InputError, match="could not be downloaded"):
        mnist.load_digits("test", mirror_url)


def test_directory_may_hold_a_compressed_or_plain_file(archive_path, tmp_path):
    assert np.array_equal(mnist.load_digits("train", tmp_path), IMAGES)
    archive_path.unlink()
    (tmp_path / "train-images.idx3-ubyte").write_bytes(FILE_CONTENT)
    assert np.array_equal(mnist.load_digits("train", tmp_path), IMAGES)
    with pytest.raises(invscat.InputError, match="holds no t10k"):
        mnist.load_digits("test", tmp_path)

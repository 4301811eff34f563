import functools
import socket
import sys
import threading
import time
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
import tensorflow_datasets as tfds

from tests.data import files as f
from training.data import cifar, download, load_dataset, mnist

GREY, COLOUR = f.arrays(), f.arrays((32, 32, 3))
MNIST = f.gzipped(f.mnist_files(GREY))
CIFAR = f.gzipped({"cifar-10-binary.tar": f.tar(f.cifar_files(COLOUR))})


@pytest.fixture
def site(tmp_path):
    return tmp_path / "site"


@pytest.fixture
def port(site):
    handler = functools.partial(SimpleHTTPRequestHandler, directory=site)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server.server_port
        server.shutdown()


@pytest.fixture
def publish(site, monkeypatch):
    def publish(files, port):
        describe = tfds.download.checksums.compute_url_info
        f.write(site, files)
        urls = {f"http://127.0.0.1:{port}/{name}": describe(site / name) for name in files}
        monkeypatch.setattr(download, "published_urls", lambda name: urls)

    return publish


@pytest.mark.parametrize(
    ("name", "files"),
    [("mnist", mnist.FILES), ("fashion_mnist", mnist.FILES), ("cifar10", [cifar.ARCHIVE])],
)
def test_tfds_lists_a_checksum_for_every_file(name, files):
    records = download.published_urls(name).values()
    assert {info.filename: len(info.checksum) for info in records} == dict.fromkeys(files, 64)


@pytest.mark.parametrize(
    ("name", "files", "data"), [("mnist", MNIST, GREY), ("cifar10", CIFAR, COLOUR)]
)
def test_downloads_once_then_reads_the_cache_silently(publish, port, capsys, name, files, data):
    publish(files, port)
    f.assert_holds(load_dataset(name), data)
    assert capsys.readouterr().err.count("Downloading http") == len(files)
    f.assert_holds(load_dataset(name), data)
    assert capsys.readouterr().err == ""  # The server, too, would log a request here.
    assert "tensorflow" not in sys.modules


def test_wrong_checksum_is_refused_and_not_cached(publish, port, site):
    publish(MNIST, port)
    f.write(site, f.gzipped(f.mnist_files(f.arrays(seed=1))))
    assert "wrong SHA-256" in f.refusal(load_dataset, "mnist")
    f.write(site, MNIST)
    f.assert_holds(load_dataset("mnist"), GREY)


def test_file_gone_from_the_server(publish, port, site):
    publish(CIFAR, port)
    (site / cifar.ARCHIVE).unlink()
    assert "404" in f.refusal(load_dataset, "cifar10")


@pytest.mark.parametrize("cause", ["refused", "timed out"])
def test_dead_server_fails_quickly_and_says_what_to_fetch(publish, monkeypatch, capsys, cause):
    monkeypatch.setattr(download, "CONNECT_AND_READ_TIMEOUTS", (1, 0.2))
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if cause == "timed out":
            server.listen()
        publish(MNIST, server.getsockname()[1])
        start = time.monotonic()
        line = f.refusal(load_dataset, "mnist")
    assert time.monotonic() - start < 10
    assert all(part in line for part in [cause, "--data-dir", *MNIST])
    assert capsys.readouterr().err == ""

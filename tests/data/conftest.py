import socket

import pytest


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    """Keeps tests away from the user's cache, and fails one that looks up a real host."""
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.setenv("no_proxy", "*")
    getaddrinfo, refused = socket.getaddrinfo, []

    def loopback_only(host, *args, **kwargs):
        if host != "127.0.0.1":
            refused.append(host)
            raise socket.gaierror(host)
        return getaddrinfo(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    yield
    assert not refused

import functools
import http.server
import threading

import pytest


@pytest.fixture
def repository(tmp_path, tmp_path_factory, monkeypatch):
    """The folder behind `MXNET_GLUON_REPO`, which is a server of our own. `MXNET_HOME` is `tmp_path`."""
    folder = tmp_path_factory.mktemp("repository")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("MXNET_GLUON_REPO", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("MXNET_HOME", str(tmp_path))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield folder
        server.shutdown()

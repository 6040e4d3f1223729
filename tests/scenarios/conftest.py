import functools
import http.server
import os
import subprocess
import sys
import threading

import pytest
import uv

from harness import REPOSITORY, Project
from machines import Machine


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path / "machine", os.environ["PATH"])


@pytest.fixture(scope="session")
def uv_cache():
    return subprocess.check_output([uv.find_uv_bin(), "cache", "dir", "--color=never"], text=True).strip()


@pytest.fixture
def project(tmp_path, machine, uv_cache):
    # A space and a quote in every path find the places that forget to quote.
    project = Project(tmp_path, machine, "a user's project")
    project.env["UV_CACHE_DIR"] = uv_cache
    yield project
    project.close()


@pytest.fixture
def index(project):
    """A package index on loopback that remembers what it was asked."""
    folder, asked = project.scratch / "index", []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield folder, f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


@pytest.fixture(scope="session")
def python_of():
    """One of this repository's own environments, which have real torch, Triton and JAX."""

    @functools.cache
    def built(session):
        if session == "newest_jax" and subprocess.getstatusoutput("python3.12 --version")[0]:
            pytest.skip("JAX 0.11 needs Python 3.12")
        subprocess.run([sys.executable, "-m", "nox", "-s", session, "--install-only"], cwd=REPOSITORY, check=True)
        return str(REPOSITORY / f".nox/{session}/bin/python")

    return built


@pytest.fixture
def real_project(project, python_of):
    project.python = python_of("cpu")
    return project

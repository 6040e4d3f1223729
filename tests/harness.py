"""A throw-away project, and real commands run in it."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import textwrap
import time
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

from machines import INHERITED, write

REPOSITORY = Path(__file__).parent.parent
# What the release with format 1 wrote, and a project for it. Nothing in there may be edited.
FORMAT_1 = REPOSITORY / "tests/released/format1"
CPU = '[platforms.cpu]\ntarget = "cpu"\nworkers = 2\n'
SUITE = '[suites.main]\npaths = ["tests"]\n'
# Only ever reached when something is broken.
PATIENCE = 240


def table(text):
    """Scenarios write `[suites.x]` for `[tool.kernelmatrix.suites.x]`."""
    for name in ("platforms", "suites", "targets", "upstreams", "gaps", "tolerances"):
        text = text.replace(f"[{name}.", f"[tool.kernelmatrix.{name}.").replace(
            f"[[{name}]]", f"[[tool.kernelmatrix.{name}]]"
        )
    return text


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return value


def holds(written, stored):
    """Whether all that was stored is still there. New fields may stand beside it."""
    if isinstance(stored, dict):
        return all(key in written and holds(written[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(written) == len(stored) and all(map(holds, written, stored))
    return written == stored


def _hear_hang_ups():
    """These tests may be running under nohup."""
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


class Run:
    """A command that has been started. Reading `status` or `output` waits for it."""

    def __init__(self, project, command, session, env, cwd):
        """With no session, standard output is kept apart, in `stdout`."""
        self.folder = project.root / "results" / session
        self._stdout = ""
        self._log = project.scratch / f"output-{len(project.runs)}"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                command,
                cwd=cwd,
                env=env,
                stdin=subprocess.PIPE,
                stdout=log if session else subprocess.PIPE,
                stderr=log,
                start_new_session=True,
                preexec_fn=_hear_hang_ups,  # noqa: PLW1509 - it takes no lock
            )

    def wait(self, typed=""):
        if self.process.returncode is None:
            self._stdout = (self.process.communicate(typed.encode(), timeout=PATIENCE)[0] or b"").decode()
            print(self.so_far()[-20_000:])  # pytest shows it if the scenario fails
        return self

    def so_far(self):
        return self._log.read_text(errors="replace")

    @property
    def status(self):
        return self.wait().process.returncode

    @property
    def output(self):
        return self.wait().so_far() + self._stdout

    @property
    def stdout(self):
        return self.wait()._stdout

    @property
    def json(self):
        return json.loads(self.stdout)

    def found(self, kind):
        """The messages of that kind in what `--json` printed, by subject."""
        return {each["subject"]: each["message"] for each in self.json["findings"] if each["kind"] == kind}

    @property
    def result(self):
        self.wait()
        return json.loads(
            (self.folder / f"{'summary' if self.folder.name == 'summary' else 'result'}.json").read_text()
        )

    @property
    def benchmarks(self):
        return json.loads((self.wait().folder / "bench.json").read_text())["benchmarks"]

    @property
    def junit(self):
        return ElementTree.parse(self.wait().folder / "junit.xml")

    @property
    def outcomes(self):
        """By test name, or by path for a whole file."""
        pairs = [(test["id"].rpartition("::")[2], test["outcome"]) for test in self.result["tests"]]
        assert len(dict(pairs)) == len(pairs), "these tests need distinct names"
        return dict(pairs)

    @property
    def counts(self):
        return Counter(test["outcome"] for test in self.result["tests"])

    @property
    def kinds(self):
        return sorted(finding["kind"] for finding in self.result["findings"])

    def test(self, name):
        (test,) = (test for test in self.result["tests"] if name in (test["id"], test["id"].rpartition("::")[2]))
        return test

    def finding(self, kind):
        (finding,) = (finding for finding in self.result["findings"] if finding["kind"] == kind)
        return finding


class Project:
    def __init__(self, scratch, machine, name="project"):
        self.scratch = scratch / f"{name}-scratch"
        self.root = scratch / name
        self.root.mkdir()
        self.scratch.mkdir()
        self.machine = machine
        self.python = sys.executable
        self.runs = []
        self.env = {"SCRATCH": str(self.scratch), "XDG_CACHE_HOME": str(self.scratch / "cache")}
        self.env["PYTEST_DEBUG_TEMPROOT"] = str(self.scratch)
        self.configure()

    def write(self, path, text):
        return write(self.root / path, textwrap.dedent(text))

    def configure(self, suites=SUITE, platforms=CPU, *, rest=""):
        self.write("pyproject.toml", table("\n".join(map(textwrap.dedent, (rest, platforms, suites)))))

    def tests(self, text, name="tests/test_it.py"):
        """A test file. `note(text)` leaves a line for `notes`, and `hold(name)` waits for `release`."""
        prelude = """
            import ctypes, os, pathlib, signal, subprocess, sys, time
            import pytest

            def note(text):
                with open(os.environ["SCRATCH"] + "/notes", "a") as notes:
                    notes.write(f"{text}\\n")

            def hold(name="go"):
                while not os.path.exists(f"{os.environ['SCRATCH']}/{name}"):
                    time.sleep(0.01)

            def hang():
                "In native code, holding the GIL."
                while True:
                    ctypes.PyDLL(None).sleep(1000)
        """
        return self.write(name, textwrap.dedent(prelude) + textwrap.dedent(text))

    @property
    def notes(self):
        path = self.scratch / "notes"
        return path.read_text().splitlines() if path.exists() else []

    def forget_notes(self):
        (self.scratch / "notes").unlink(missing_ok=True)

    def release(self, name="go"):
        (self.scratch / name).touch()

    def git(self, *args, cwd=None):
        identity = ["-c", "user.name=tests", "-c", "user.email=tests@example.invalid", "-c", "commit.gpgsign=false"]
        return subprocess.check_output(["git", *identity, *args], cwd=cwd or self.root, text=True).strip()

    def commit(self, cwd=None):
        self.git("init", "--quiet", cwd=cwd)
        self.git("add", "--all", cwd=cwd)
        self.git("commit", "--quiet", "--allow-empty", "--message=A change", cwd=cwd)
        return self.git("rev-parse", "HEAD", cwd=cwd)

    def start(self, command, session="cpu", cwd=".", **env):
        outer = (
            "GITHUB_",
            "CI_NODE_",
            "SLURM_",
            "PYTEST_",
            "KERNELMATRIX_",
            "NOX",
            "COV_",
            "FORCE_COLOR",
            "PYTHONPATH",
            "PYTHONDONTWRITE",
            *INHERITED,
        )
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(outer)}
        environ = {**inherited, **self.machine.env, **self.env, **env}
        self.runs.append(Run(self, command, session, environ, self.root / cwd))
        return self.runs[-1]

    def launch(self, *args, platform="cpu", **env):
        return self.start([self.python, "-m", "kernelmatrix", "run", platform, *args], platform, **env)

    def run(self, *args, platform="cpu", **env):
        return self.launch(*args, platform=platform, **env).wait()

    def emulate(self, *args, platform="gpu", **env):
        command = [self.python, "-m", "kernelmatrix", "run", platform, "--emulate", *args]
        return self.start(command, f"{platform}_emulated", **env).wait()

    def command(self, *args, **env):
        return self.start([self.python, "-m", "kernelmatrix", *args], "", **env).wait()

    def summary(self, *args, **env):
        return self.start([self.python, "-m", "kernelmatrix", "summary", *args], "summary", **env).wait()

    def launch_nox(self, *args, session="cpu", **env):
        if not (self.root / "noxfile.py").exists():
            self.write("noxfile.py", "import kernelmatrix.nox\n\nkernelmatrix.nox.register()\n")
        return self.start([self.python, "-m", "nox", *args], session, **env)

    def nox(self, *args, session="cpu", **env):
        return self.launch_nox(*args, session=session, **env).wait()

    def processes(self):
        """All that this project's commands started, by the mark in their environment."""
        mark = f"SCRATCH={self.scratch}\0".encode()
        found = []
        for path in Path("/proc").glob("[0-9]*/environ"):
            with contextlib.suppress(OSError):
                found += [int(path.parent.name)] * (mark in path.read_bytes())
        return found

    def close(self):
        """Every scenario also checks that it leaves no process behind."""
        left = self.processes()
        for pid in left:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        assert not left

"""Measuring another revision and this one, turn and turn about, on this machine."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from ..config import Matrix, Suite, load
from ..model.finding_kinds import Kind
from ..model.findings import KernelmatrixError
from ..model.results import Result
from ..model.status import Status
from ..model.text import first_line
from ..output.progress import Progress
from ..results import store
from ..runner import session
from ..runner.request import Request
from ..system import checkout, git

# Prints the interpreter's path, and which of the names it could import. It imports none of them.
_ASK = "import importlib.util as u, json, sys; print(json.dumps([sys.path, list(filter(u.find_spec, sys.argv[1:]))]))"


def measure(
    matrix: Matrix, request: Request, revision: str, rounds: int, progress: Callable[[str], Progress]
) -> tuple[list[Result], list[Result]]:
    """Both run under today's configuration and pins, so only the code differs. Stops at a run that goes wrong."""
    home = matrix.results / "compare"
    results: dict[str, list[Result]] = {"old": [], "new": []}
    with _checked_out(matrix.root, revision) as (live, clone):
        store.begin_rounds(home)
        sides = {"old": _moved(matrix, clone / matrix.root.resolve().relative_to(live)), "new": matrix}
        old_request = replace(_importing_from(clone, live, request), redirect=(str(live), str(clone)))
        requests = {"old": old_request, "new": _importing_from(live, live, request)}
        for number in range(1, rounds + 1):
            # Each goes first in turn, so that a machine which is warming up favours neither.
            for name in ("old", "new") if number % 2 else ("new", "old"):
                side = replace(sides[name], results=home / name / str(number))
                results[name].append(session.run(side, requests[name], progress(f"{name} {number}/{rounds}")))
                if not usable(results[name][-1]):
                    return results["old"], results["new"]
    return results["old"], results["new"]


def usable(result: Result) -> bool:
    """One benchmark that fails, perhaps only in the old revision, is no reason to lose the others."""
    interrupted = any(finding.kind is Kind.INTERRUPTED for finding in result.findings)
    return bool(result.benchmarks) and result.exit_status is not Status.WRONG_ENVIRONMENT and not interrupted


@contextlib.contextmanager
def _checked_out(root: Path, revision: str) -> Iterator[tuple[Path, Path]]:
    """The top of the checkout, and of a clone, which leaves nothing in the user's repository however this ends."""
    live, commit = checkout.find(root, revision, "--against")
    with tempfile.TemporaryDirectory(prefix="kernelmatrix-") as scratch:
        clone = Path(scratch, "old").resolve()
        _clone(live, commit, clone)
        # What a build has generated beside the source, as setuptools-scm does its _version.py.
        for name in git.entries(live, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"):
            if name.endswith(".py") and (clone / name).parent.is_dir() and not (clone / name).exists():
                shutil.copy(live / name, clone / name)
        yield live, clone


def _clone(source: Path, commit: str, folder: Path) -> None:
    cloned = git.output(source, "clone", "--quiet", "--shared", "--no-checkout", ".", str(folder))
    if cloned is None or git.output(folder, "checkout", "--quiet", "--detach", commit) is None:
        raise KernelmatrixError(Kind.BAD_USAGE, "--against", f"git cannot check out {commit[:10]} of {source}")
    for entry in git.entries(folder, "ls-tree", "-rz", "HEAD"):
        description, _, path = entry.partition("\t")
        if description.startswith("160000") and (source / path / ".git").exists():  # a submodule
            _clone(source / path, description.split()[2], folder / path)


def _moved(matrix: Matrix, root: Path) -> Matrix:
    """The matrix at another root, with the files that were there. Today's floors are not for yesterday's code."""
    then: Mapping[str, Suite] = {}
    with contextlib.suppress(KernelmatrixError):  # it may have had no configuration
        then = load(root).suites
    paths = {}
    for name, suite in matrix.suites.items():
        gone = then[name].paths if name in then and then[name].kind == suite.kind == "scripts" else ()
        paths[name] = tuple(each for each in dict.fromkeys((*suite.paths, *gone)) if (root / each).exists())
    suites = {
        name: replace(suite, paths=paths[name], platforms=suite.platforms if paths[name] else ())
        for name, suite in matrix.suites.items()
    }
    return replace(matrix, root=root, suites=suites, floors=())


def _importing_from(root: Path, live: Path, request: Request) -> Request:
    """Each side gets its own code first on the path, over a copy that is installed and for the processes it starts."""
    packages = {Path(each).parent for each in git.entries(root, "ls-files", "-z", "*/__init__.py")}
    outermost = [each for each in sorted(packages) if packages.isdisjoint(each.parents) and each.name.isidentifier()]
    environ = {**os.environ, **request.platform.env}
    command = [request.python, "-c", _ASK, *(each.name for each in outermost)]
    try:  # from an empty folder, so that only what is installed answers
        with tempfile.TemporaryDirectory() as empty:
            said = subprocess.run(command, cwd=empty, env=environ, capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        raise KernelmatrixError(
            Kind.NO_PYTHON, request.python, first_line(getattr(error, "stderr", None) or str(error))
        ) from None
    path, installed = json.loads(said.strip().rpartition("\n")[2])
    inside = [Path(each).relative_to(live) for each in path if Path(each).is_relative_to(live)]
    folders = [root / each for each in (*inside, *(each.parent for each in outermost if each.name in installed))]
    ours = (str(each) for each in dict.fromkeys(folders) if each.exists() and "site-packages" not in each.parts)
    pythonpath = os.pathsep.join(filter(None, (*ours, environ.get("PYTHONPATH"))))
    return replace(request, platform=replace(request.platform, env={**request.platform.env, "PYTHONPATH": pythonpath}))

"""A cache of upstream repositories. A commit that has been fetched once needs no network again."""

from __future__ import annotations

import contextlib
import math
import re
import shutil
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from ..model.finding_kinds import Kind
from ..model.findings import KernelmatrixError
from ..model.text import clip, first_line, nearest, without_secrets
from ..system import git
from ..system.programs import Done, Programs, cache
from .pin_files import is_commit

_ANSWER_SECONDS = 45


class Repository:
    def __init__(self, url: str, programs: Programs) -> None:
        self._url = url
        self._programs = programs
        self.shown = without_secrets(url)
        self._home = cache("git", self.shown)
        self._folder = self._home / "repository"

    def resolve(self, ref: str) -> str:
        """The commit of a tag, a branch or a commit. A name can move, so it is always asked of the source."""
        ref = ref.lower() if is_commit(ref) else ref or "HEAD"
        if is_commit(ref) and self._has(ref):
            return ref
        for name in (f"refs/tags/{ref}", f"refs/heads/{ref}", f"refs/{ref}", ref):
            if commit := self._advertised.get(f"{name}^{{}}") or self._advertised.get(name):
                return commit
        if names := [name for name, commit in self._advertised.items() if commit == ref]:
            return self._advertised.get(f"{names[0]}^{{}}", ref)  # an annotated tag has an id of its own
        if re.fullmatch(r"[0-9a-fA-F]{7,40}", ref):
            with self._claimed():
                return self._fetch(ref)
        close = nearest(ref, (name.split("/", 2)[-1] for name in self._advertised if not name.endswith("}")))
        hint = f"; did you mean {close!r}?" if close else ""
        raise KernelmatrixError(Kind.UNKNOWN_REF, self.shown, f"has no tag, branch or commit {ref!r}{hint}")

    def source(self, commit: str) -> Path:
        """A checkout for reading. Its submodules are mostly C++, and large, so they wait for `fill`."""
        folder = self._home / commit
        done = folder.with_suffix(".done")
        with self._programs.locked(folder, self.shown):
            if not (done.exists() and folder.exists()):
                done.unlink(missing_ok=True)
                self.check_out(commit, folder, submodules=False)
                done.touch()
        return folder

    def fill(self, commit: str, under: Path) -> None:
        """Add to `source` the submodules that are in, or are, this folder of it."""
        folder = self._home / commit
        with self._programs.locked(folder, self.shown):
            for path, url, pinned in self._submodules(commit, folder):
                if (folder / path).is_relative_to(under) and not (folder / path).is_symlink():
                    source = Repository(url, self._programs).source(pinned)
                    shutil.rmtree(folder / path, ignore_errors=True)
                    (folder / path).symlink_to(source)

    def check_out(self, commit: str, folder: Path, *, submodules: bool = True) -> None:
        """With its history and tags, from which a build may take its version."""
        shutil.rmtree(folder, ignore_errors=True)
        with self._claimed():
            commit = commit if self._has(commit) else self._fetch(commit)
            self._git("worktree", "prune")
            self._need(self._git("worktree", "add", "--force", "--force", "--detach", str(folder), commit))
        for path, url, pinned in self._submodules(commit, folder) if submodules else ():
            Repository(url, self._programs).check_out(pinned, folder / path)

    def _submodules(self, commit: str, folder: Path) -> Iterator[tuple[str, str, str]]:
        if not (folder / ".gitmodules").is_file():
            return
        listing = self._git("config", "-z", "--file", str(folder / ".gitmodules"), "--list").out
        settings = dict(each.partition("\n")[::2] for each in listing.split("\0"))
        names = {path: key.removesuffix(".path") for key, path in settings.items() if key.endswith(".path")}
        for entry in self._need(self._git("ls-tree", "-rz", commit)).split("\0"):
            description, _, path = entry.partition("\t")
            name = names.get(path)
            if description.startswith("160000") and name and settings.get(f"{name}.update") != "none":
                yield path, self._beside(settings.get(f"{name}.url", "")), description.split()[2]

    def _beside(self, url: str) -> str:
        base = self._url.rstrip("/")
        if not url.startswith(("./", "../")):
            # As in git, a repository from elsewhere cannot name one on this machine.
            if _is_local(url) and not _is_local(self._url):
                raise KernelmatrixError(
                    Kind.UNCHECKED, self.shown, f"has a submodule at {url!r}, which is no remote address"
                )
            return url
        while url.startswith(("./", "../")):
            step, _, url = url.partition("/")
            base = base.rpartition("/")[0] if step == ".." else base
        return f"{base}/{url}"

    @cached_property
    def _advertised(self) -> dict[str, str]:
        if self._programs.offline and not _is_local(self._url):
            raise KernelmatrixError(Kind.UNCHECKED, self.shown, "was not asked, because of --offline")
        listing = self._need(self._git("ls-remote", "--end-of-options", self._url, seconds=_ANSWER_SECONDS))
        return {name: commit for commit, _, name in (line.partition("\t") for line in listing.splitlines())}

    def _has(self, commit: str) -> bool:
        # By a ref of our own: asking for the object would fetch it.
        return self._git("show-ref", "--verify", "--quiet", f"refs/pins/{commit}").ok

    def _fetch(self, wanted: str) -> str:
        """All the history, and none of the files until a checkout needs them."""
        fetch = ("fetch", "--quiet", "--filter=blob:none", "--no-recurse-submodules", "origin")
        if self._advertised:
            self._programs.say(f"fetching {self.shown}")
            self._need(self._git(*fetch, "--prune", "+refs/heads/*:refs/upstream/*", "+refs/tags/*:refs/tags/*"))
        find = ("rev-parse", "--verify", "--quiet", f"{wanted}^{{commit}}")
        found = self._git(*find)
        if not found.ok and is_commit(wanted) and self._git(*fetch, wanted).ok:  # on no branch, as a pull request is
            found = self._git(*find)
        if not found.ok:
            raise KernelmatrixError(Kind.UNKNOWN_REF, self.shown, f"has no tag, branch or commit {wanted!r}")
        commit = found.out.strip()
        self._need(self._git("update-ref", f"refs/pins/{commit}", commit))
        return commit

    @contextlib.contextmanager
    def _claimed(self) -> Iterator[None]:
        with self._programs.locked(self._folder, self.shown):
            for stale in (*self._folder.glob("*.lock"), *self._folder.glob("refs/**/*.lock")):  # of a killed git
                stale.unlink()
            if not (self._folder / "objects").exists():
                self._need(self._git("init", "--quiet", "--bare"))
            yield

    def _git(self, *args: str, seconds: float = math.inf) -> Done:
        settings = {
            "remote.origin.url": self._url,
            "core.autocrlf": "false",
            "gc.auto": "0",
            "maintenance.auto": "false",
            "http.lowSpeedLimit": "1",
            "http.lowSpeedTime": "120",
        }
        command, environ = git.invocation(args, settings)
        return self._programs.run(command, self._home, {**environ, "GIT_DIR": str(self._folder)}, seconds)

    def _need(self, done: Done) -> str:
        if not done.ok:
            fatal = re.search(r"^(?:fatal|error): (.*)", done.complaint, re.MULTILINE)
            why = clip(fatal[1], 400) if fatal else first_line(done.complaint)
            raise KernelmatrixError(Kind.UNCHECKED, self.shown, f"is out of reach: {why}")
        return done.out


def _is_local(url: str) -> bool:
    return url.startswith("file:") or not re.match(r"\w+://|[\w.@-]+:(?!:)", url)

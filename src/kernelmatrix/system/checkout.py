"""What git says about the project's checkout."""

from __future__ import annotations

import functools
import hashlib
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from ..model.finding_kinds import Kind
from ..model.findings import KernelmatrixError
from ..model.results import Source
from . import git
from .text_files import checked_text, read_text

_NOT_OURS = re.compile(r"(^|/)(\.(?!github$|ci$)[^/]*|node_modules|site-packages|__pycache__)$")


def find(root: Path, revision: str, option: str) -> tuple[Path, str]:
    """The top of the checkout, and the revision's commit."""
    found = git.output(root, "rev-parse", "--show-toplevel", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    if found is None:
        raise KernelmatrixError(
            Kind.BAD_USAGE, option, f"git knows no commit {revision!r} in {root}; it may need fetching"
        )
    top, _, commit = os.fsdecode(found).strip().rpartition("\n")
    return Path(top), commit


def reader(root: Path, revision: str, option: str) -> Callable[[Path], str | None]:
    """Gives a file's text at that revision, or None. One that git does not follow is taken to have been as it is."""
    top, commit = find(root, revision, option)

    def read(path: Path) -> str | None:
        name = os.path.relpath(path.parent.resolve() / path.name, top)
        wanted = os.fsencode(f"{commit}:{name}\n")
        said = git.output(top, "cat-file", "--batch", "--follow-symlinks", stdin=wanted) or b""
        if found := re.match(rb"\w+ blob \d+\n", said):
            return checked_text(said[found.end() : -1], f"{revision}:{name}")
        followed = not said.startswith(b"symlink") and git.entries(top, "ls-files", "-z", "--", f":(literal){name}")
        return None if followed else read_text(path)

    return read


def python_files(root: Path) -> list[str]:
    return own_files(root, (".py",))


def own_files(root: Path, suffixes: tuple[str, ...]) -> list[str]:
    """The project's own: none that git ignores, and none of an environment or of another repository."""
    patterns = (f"*{suffix}" for suffix in suffixes)
    known = git.entries(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *patterns)

    @functools.cache
    def is_foreign(folder: str) -> bool:
        marked = any(
            os.path.exists(root / folder / mark) for mark in ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", ".git")
        )
        return bool(folder) and (marked or bool(_NOT_OURS.search(folder)) or is_foreign(os.path.dirname(folder)))

    for parent, folders, names in () if known else os.walk(root):
        inside = os.path.relpath(parent, root) + "/" if Path(parent) != root else ""
        folders[:] = [name for name in folders if not is_foreign(inside + name)]
        known += [inside + name for name in names if name.endswith(suffixes)]
    return sorted({name for name in known if not is_foreign(os.path.dirname(name)) and os.path.isfile(root / name)})


def source(root: Path) -> Source:
    """Return the commit and a digest of the changes to it. Both are None if git cannot tell what is in the folder."""
    top, _, commit = git.text(root, "rev-parse", "--show-toplevel", "HEAD").rpartition("\n")
    if not top:
        return Source()
    if Path(top) != root.resolve() and not git.entries(root, "ls-files", "-z"):
        return Source()  # the project lies inside a repository that does not follow it
    options = ("--name-only", "--no-renames", "--no-relative", "--ignore-submodules=untracked", "-z")
    listing = git.output(root, "diff", *options, "HEAD", "--")
    if listing is None:
        return Source()
    # The files' contents, because the text of a diff depends on each machine's git settings.
    digest = hashlib.sha256()
    changed = sorted(filter(None, listing.split(b"\0")))
    for name in changed:
        digest.update(name + b"\0" + _state(Path(top, os.fsdecode(name))))
    return Source(commit, digest.hexdigest()[:16] if changed else None)


def _state(path: Path) -> bytes:
    if path.is_symlink():
        return os.fsencode(path.readlink())
    if (path / ".git").exists():  # a submodule
        return repr(source(path)).encode()
    return hashlib.sha256(path.read_bytes()).digest() if path.is_file() else b"deleted"


def untracked(root: Path) -> set[str]:
    """Files and folders that git would offer to add, less the ones that Python and pytest-cov make."""
    usual = ("--exclude=__pycache__", "--exclude=.coverage*", "--exclude=.hypothesis", "--exclude=.benchmarks")
    options = ("--others", "--exclude-standard", "--directory", "--no-empty-directory", "-z")
    return set(git.entries(root, "ls-files", *options, *usual))


def ancestors_first(root: Path, commits: Iterable[str]) -> dict[str, int]:
    """A place in order for each of these commits that the checkout has. A shallow one does not know the order."""
    given = "".join(f"{each}\n" for each in commits if re.fullmatch(r"[0-9a-f]+", each))
    if not given or git.output(root, "rev-parse", "--is-shallow-repository") != b"false\n":
        return {}
    options = ("--date-order", "--reverse", "--ignore-missing", "--stdin")
    listing = git.output(root, "rev-list", *options, stdin=given.encode())
    return {commit: index for index, commit in enumerate((listing or b"").decode().split())}

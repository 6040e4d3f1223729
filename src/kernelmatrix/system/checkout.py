"""Questions about the project's checkout: its commit, its files, and its files at other revisions."""

from __future__ import annotations

import functools
import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ..model.finding_kinds import Kind
from ..model.findings import KernelmatrixError
from ..model.results import Source
from . import git
from .text_files import checked_text, read_text

# Hidden folders other than CI's, and folders that hold other people's code.
_FOREIGN_FOLDER = re.compile(r"(^|/)(\.(?!github$|ci$)[^/]*|node_modules|site-packages|__pycache__)$")
# A folder that holds one of these is an environment, a cache or another repository.
_FOREIGN_MARKS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", ".git")


def find_revision(root: Path, revision: str, option: str) -> tuple[Path, str]:
    """Return the top folder of the checkout, and the commit of the revision that the user gave to `option`."""
    answer = git.output(root, "rev-parse", "--show-toplevel", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    if answer is None:
        message = f"git knows no commit {revision!r} in {root}; it may need fetching"
        raise KernelmatrixError(Kind.BAD_USAGE, option, message)
    top, _, commit = os.fsdecode(answer).strip().rpartition("\n")
    return Path(top), commit


def reader_at(root: Path, revision: str, option: str) -> Callable[[Path], str | None]:
    """Return a function that gives a file's text at a revision, or None if the file did not exist then.

    For a file that git does not track, the function returns the text that is on the disk today.
    """
    top, commit = find_revision(root, revision, option)

    def read(path: Path) -> str | None:
        name = os.path.relpath(path.parent.resolve() / path.name, top)
        query = os.fsencode(f"{commit}:{name}\n")
        answer = git.output(top, "cat-file", "--batch", "--follow-symlinks", stdin=query) or b""
        # For a file, git prints `ID blob SIZE`, a line break, the contents, and another line break.
        if header := re.match(rb"\w+ blob \d+\n", answer):
            return checked_text(answer[header.end() : -1], f"{revision}:{name}")
        links_outside = answer.startswith(b"symlink")  # git's answer for a link that leaves the repository
        if not links_outside and git.entries(top, "ls-files", "-z", "--", f":(literal){name}"):
            return None  # git tracks the file today, but the revision does not have it
        return read_text(path)

    return read


def python_files(root: Path) -> list[str]:
    return project_files(root, (".py",))


def project_files(root: Path, suffixes: tuple[str, ...]) -> list[str]:
    """Return the project's files that have one of these suffixes, relative to `root`.

    Files that git ignores are left out, and so are those in an environment or in another repository.
    """
    is_foreign = _foreign_folders(root)
    patterns = [f"*{suffix}" for suffix in suffixes]
    names = git.entries(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *patterns)
    if not names:  # there may be no git
        names = [name for name in _walk(root, is_foreign) if name.endswith(suffixes)]
    return sorted({name for name in names if not is_foreign(os.path.dirname(name)) and os.path.isfile(root / name)})


def all_files(root: Path) -> list[str]:
    """Return all that git tracks, even above `root`, and the project's other files that it does not ignore."""
    is_foreign = _foreign_folders(root)
    if not git.entries(root, "ls-files", "-z", "--cached"):
        return project_files(root, ("",))
    untracked = git.entries(root, "ls-files", "-z", "--others", "--exclude-standard")
    tracked = git.entries(root, "ls-files", "-z", "--cached", "--", ":/")
    return tracked + [name for name in untracked if not is_foreign(os.path.dirname(name))]


def _foreign_folders(root: Path) -> Callable[[str], bool]:
    @functools.cache
    def is_foreign(folder: str) -> bool:
        if not folder:
            return False
        if _FOREIGN_FOLDER.search(folder) or any(os.path.exists(root / folder / mark) for mark in _FOREIGN_MARKS):
            return True
        return is_foreign(os.path.dirname(folder))

    return is_foreign


def _walk(root: Path, is_foreign: Callable[[str], bool]) -> Iterator[str]:
    for parent, folders, files in os.walk(root):
        prefix = "" if Path(parent) == root else os.path.relpath(parent, root) + "/"
        folders[:] = [name for name in folders if not is_foreign(prefix + name)]
        yield from (prefix + name for name in files)


def source(root: Path) -> Source:
    """Return the current commit, and a digest of the uncommitted changes if there are any.

    Return an empty `Source` if git fails or does not track the folder.
    """
    top, _, commit = git.text(root, "rev-parse", "--show-toplevel", "HEAD").rpartition("\n")
    if not top:
        return Source()
    if Path(top) != root.resolve() and not git.entries(root, "ls-files", "-z"):
        return Source()  # the project lies inside a repository that does not track it
    options = ("--name-only", "--no-renames", "--no-relative", "--ignore-submodules=untracked", "-z")
    listing = git.output(root, "diff", *options, "HEAD", "--")
    if listing is None:
        return Source()
    changed = sorted(name for name in listing.split(b"\0") if name)
    if not changed:
        return Source(commit)
    # We hash the files' contents, because the text of a diff depends on each machine's git settings.
    digest = hashlib.sha256()
    for name in changed:
        digest.update(name + b"\0" + _content(Path(top, os.fsdecode(name))))
    return Source(commit, digest.hexdigest()[:16])


def _content(path: Path) -> bytes:
    """Return the bytes to hash for a changed path: a link, a submodule, a file, or a deleted file."""
    if path.is_symlink():
        return os.fsencode(path.readlink())
    if (path / ".git").exists():  # a submodule
        return repr(source(path)).encode()
    if path.is_file():
        return hashlib.sha256(path.read_bytes()).digest()
    return b"deleted"


def untracked(root: Path) -> set[str]:
    """Return the untracked files and folders that git does not ignore, except the output of Python and test tools."""
    excludes = ("--exclude=__pycache__", "--exclude=.coverage*", "--exclude=.hypothesis", "--exclude=.benchmarks")
    options = ("--others", "--exclude-standard", "--directory", "--no-empty-directory", "-z")
    return set(git.entries(root, "ls-files", *options, *excludes))


def ancestors_first(root: Path, commits: Iterable[str]) -> dict[str, int]:
    """Return {commit: position} for these commits and their ancestors, oldest first.

    A commit that the checkout does not have is left out. Return {} for a shallow clone.
    """
    query = "".join(f"{commit}\n" for commit in commits if re.fullmatch(r"[0-9a-f]+", commit))
    if not query or git.output(root, "rev-parse", "--is-shallow-repository") != b"false\n":
        return {}
    options = ("--date-order", "--reverse", "--ignore-missing", "--stdin")
    listing = git.output(root, "rev-list", *options, stdin=query.encode())
    return {commit: index for index, commit in enumerate((listing or b"").decode().split())}

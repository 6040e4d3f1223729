"""The format of test-map.json. The published schema is generated from these types, so only add to them.

An input is named as in model/inputs.py, except that code is a unit: `code PATH::NAME`.
"""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from typing import Literal

from ..model import inputs
from ..model.results import FORMAT, Source

NAME = "test-map.json"

# Units that every Python file has, beside those that its names give.
OUTLINE = inputs.MODULE_CODE  # everything but the bodies of functions
EFFECTS = "<effects>"  # whatever its import may do, beyond binding names
MARKS = "pytestmark"  # an input of each of the file's tests, even while the file has no such name

# A call of a `function` is always seen. That of a `wrapped` one may be cached or compiled. A class is a `value`.
UnitKind = Literal["function", "wrapped", "value", "import"]


def digest_of(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def unit_input(path: str, name: str) -> str:
    return f"{inputs.CODE}{path}::{name}"


@dataclass(frozen=True)
class Unit:
    """The statements that bind one name at the top of a Python file, or one method that is a test."""

    digest: str  # of the syntax, so that comments and lines play no part
    kind: UnitKind
    signature: str = ""  # a digest of a function's parameters
    is_pure: bool = False  # a function that does nothing but compute its result
    # What it refers to, written as in references.py.
    calls: tuple[str, ...] = ()  # it only calls these, so tracing shows whether it did
    uses: tuple[str, ...] = ()


@dataclass(frozen=True)
class PythonFile:
    """A Python file that the tests have imported or run."""

    units: dict[str, Unit]
    imports: tuple[str, ...] = ()  # of its top level, in order: the project's modules, and other packages
    named_modules: tuple[str, ...] = ()  # the last name of each of the project's modules that it imports anywhere


@dataclass(frozen=True)
class Group:
    """Tests that have passed with the same inputs."""

    inputs: tuple[int, ...]  # positions in the map's `inputs`
    seconds: dict[str, float]  # by test


@dataclass(frozen=True)
class SuiteMap:
    """The tests of one suite, under one variant."""

    shared: tuple[int, ...]  # the inputs of its imports and its collection
    groups: tuple[Group, ...]
    always: dict[str, str]  # why each of its other tests must run again


@dataclass(frozen=True, kw_only=True)
class TestMap:
    """What each test of one run depended on, and the state of the checkout then."""

    __test__ = False  # not a class of tests, whatever pytest makes of the name

    format: int = FORMAT
    session: str
    started: str
    source: Source
    conditions: dict[str, str]  # such as `torch` and its version; a run that differs in one cannot use the map
    error: str  # a finding that failed the run, and belongs to no one test
    files: dict[str, str]  # the digest of every file of the checkout
    strays: tuple[str, ...]  # the files that the run itself has left there
    python: dict[str, PythonFile]
    unused_python: dict[str, str]  # the digest of the syntax of each other Python file that may matter
    has_build: bool  # a Python file that no test imports may be a part of the project's build
    read: dict[str, str]  # the digest of each input that is a file or a variable
    inputs: tuple[str, ...]
    suites: dict[str, SuiteMap]

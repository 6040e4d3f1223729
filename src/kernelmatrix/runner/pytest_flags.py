"""The few flags of pytest that the host must know about before pytest starts. pytest reads all the others itself."""

from __future__ import annotations

import argparse
import os
import re
import shlex
from collections.abc import Sequence

from ..model.finding_kinds import Kind
from ..model.findings import KernelmatrixError

# With these flags pytest runs no test. It only prints a listing, such as the tests, the fixtures or its help.
_LISTINGS = (
    "--co",
    "--collect-only",
    "--collectonly",
    "--cache-show",
    "--fixtures",
    "--fixtures-per-test",
    "--funcargs",
    "--markers",
    "--setup-plan",
    "--setupplan",
    "--setup-only",
    "--setuponly",
    "-h",
    "--help",
    "-V",
    "-VV",
    "--version",
)
# Short flags may be written together, as in `-xvs`.
_SHORT_LISTING = re.compile(r"-[qvxs]*[hV][qvxs]*")
_SHORT_VERBOSE = re.compile(r"-[xs]*v[vxs]*")
_SHORT_EXIT_FIRST = re.compile(r"-[vq]*x[xvq]*")
_SHORT_FOR_SCRIPTS = re.compile(r"-[xvq]+")


def from_environment() -> list[str]:
    """Return the arguments in PYTEST_ADDOPTS."""
    try:
        return shlex.split(os.environ.get("PYTEST_ADDOPTS", ""))
    except ValueError as error:
        raise KernelmatrixError(Kind.BAD_USAGE, "PYTEST_ADDOPTS", f"cannot be split into arguments: {error}") from None


def take_workers(args: Sequence[str]) -> tuple[str | None, list[str]]:
    """Return the value of xdist's `-n`, if it is given, and the other arguments. Nothing after `--` is an option."""
    separator = args.index("--") if "--" in args else len(args)
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("-n", "--numprocesses")
    try:
        known, other_args = parser.parse_known_args(args[:separator])
    except argparse.ArgumentError:
        raise KernelmatrixError(Kind.BAD_USAGE, "-n", "needs a value") from None
    return known.numprocesses, [*other_args, *args[separator:]]


def asks_for_last_failed(args: Sequence[str]) -> bool:
    return "--lf" in args or "--last-failed" in args


def asks_for_debugger(args: Sequence[str]) -> bool:
    return "--pdb" in args or "--trace" in args


def asks_for_no_capture(args: Sequence[str]) -> bool:
    return "-s" in args or "--capture=no" in args


def asks_for_listing(args: Sequence[str]) -> bool:
    flags = [arg.partition("=")[0] for arg in args]
    return any(flag in _LISTINGS or _SHORT_LISTING.fullmatch(flag) for flag in flags)


def asks_for_verbose(args: Sequence[str]) -> bool:
    return any(arg == "--verbose" or _SHORT_VERBOSE.fullmatch(arg) for arg in args)


def asks_to_stop_at_first_failure(args: Sequence[str]) -> bool:
    return any(_SHORT_EXIT_FIRST.fullmatch(arg) for arg in args)


def applies_to_scripts(flag: str) -> bool:
    """Return whether a flag is allowed in a run that has only scripts: -x, -v, -q, or a flag for a listing."""
    return flag in _LISTINGS or bool(_SHORT_FOR_SCRIPTS.fullmatch(flag))

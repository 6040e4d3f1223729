"""What the user asked of one run, from either front door."""

from __future__ import annotations

import os
import re
import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from ..config import Matrix, Platform, Suite, Variant
from ..config.matrix import Count
from ..envs.venv import Venv
from ..model.events import Configured
from ..model.finding_kinds import Kind
from ..model.findings import KernelmatrixError
from ..model.results import Shard, job_name
from ..model.text import unknown

_DEBUGGERS = ("--pdb", "--trace")
# With these, pytest's own output is the point.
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
_MOST_WORKERS = 1024


@dataclass(frozen=True, kw_only=True)
class Request:
    platform: Platform
    command: tuple[str, ...]  # that would run it again
    venv: Venv | None = None  # None leaves the environment to the user
    python: str = sys.executable  # the interpreter of that one
    suites: tuple[str, ...] = ()
    variants: tuple[str, ...] = ()
    tier: str = ""
    shard: Shard | None = None
    workers: Count | None = None  # None leaves it to the configuration
    pytest_args: tuple[str, ...] = ()
    unpinned: bool = False
    only_benchmarks: bool = False
    collect_only: bool = False  # for the audit
    redirect: tuple[str, ...] = ()  # as in the plan
    follow_parent: bool = False  # stop if the process that started us ends

    def __post_init__(self) -> None:
        if self.shard and not {"--lf", "--last-failed"}.isdisjoint(self.all_pytest_args):
            raise KernelmatrixError(
                Kind.BAD_USAGE, "--lf", "cannot go with --shard; use the rerun command that the failure printed"
            )

    @property
    def job(self) -> str:
        """The name of its folder of results."""
        return job_name(self.platform.name, self.shard)

    @property
    def debugging(self) -> bool:
        return any(arg in _DEBUGGERS for arg in self.pytest_args)

    @property
    def attached(self) -> bool:
        """Whether pytest gets the terminal, in one process."""
        uncaptured = self.workers == 0 and any(arg in ("-s", "--capture=no") for arg in self.pytest_args)
        return self.debugging or uncaptured or self.listing

    @property
    def listing(self) -> bool:
        flags = (arg.partition("=")[0] for arg in self.all_pytest_args)
        return any(flag in _LISTINGS or re.fullmatch(r"-[qvxs]*[hV][qvxs]*", flag) for flag in flags)

    @property
    def verbose(self) -> bool:
        return any(re.fullmatch(r"-[xs]*v[vxs]*|--verbose", arg) for arg in self.pytest_args)

    @property
    def all_pytest_args(self) -> tuple[str, ...]:
        """PYTEST_ADDOPTS narrows a run just as the command line does."""
        try:
            return (*shlex.split(os.environ.get("PYTEST_ADDOPTS", "")), *self.pytest_args)
        except ValueError as error:
            raise KernelmatrixError(
                Kind.BAD_USAGE, "PYTEST_ADDOPTS", f"cannot be split into arguments: {error}"
            ) from None

    def without_pytest(self, root: str) -> Configured:
        """What the arguments mean when only scripts run: `-x`, `-v`, and the scripts to run."""
        for arg in self.pytest_args:
            if arg.startswith("-") and arg not in _LISTINGS and not re.fullmatch(r"-[xvq]+", arg):
                raise KernelmatrixError(
                    Kind.BAD_USAGE, arg, "is for pytest, and this run has only scripts; set a suite's `args`"
                )
        named = tuple(os.path.relpath(os.path.join(root, arg), root) for arg in self.pytest_args if arg[:1] != "-")
        stop = any(re.fullmatch(r"-[vq]*x[xvq]*", arg) for arg in self.pytest_args)
        return Configured("", filters=named, named=named, maxfail=int(stop))

    def command_for(self, twin: Platform) -> str:
        """How to run this platform's emulation, through the same front door."""
        program = self.command[0]
        return f"{program} -s {twin.name}" if "-s" in self.command else f"{program} run {twin.native.name} --emulate"

    def workers_for(self, suite: Suite) -> Count:
        if self.attached or suite.workers == 0:  # a suite that cannot take xdist cannot be talked into it
            return 0
        if self.workers is not None:
            return self.workers
        return self.platform.workers if suite.workers == "auto" else suite.workers

    def with_pytest_args(self, args: Sequence[str]) -> Request:
        """`-n` is ours, wherever it is written: the workers need leases."""
        rest, workers = take_option(args, "-n", "--numprocesses")
        return replace(self, pytest_args=tuple(rest), workers=parse_workers(workers[-1]) if workers else self.workers)

    def selected(self, matrix: Matrix) -> list[tuple[Suite, Variant]]:
        """pytest's suites come first, because pytest tells us which arguments select tests."""
        available = [suite for suite in matrix.suites.values() if self.platform.name in suite.platforms]
        available = [each for each in available if not self.only_benchmarks or each.kind == "pytest" or each.metrics]
        _check("suite", self.suites, list(matrix.suites))
        _check("tier", filter(None, [self.tier]), [tier for each in matrix.suites.values() for tier in each.tiers])
        suites = [
            suite
            for suite in available
            if suite.name in (self.suites or [suite.name]) and (not self.tier or self.tier in suite.tiers)
        ]
        _check("variant", self.variants, [each.name for suite in suites for each in suite.variants if each.name])
        return [
            (suite, variant)
            for suite in sorted(suites, key=lambda suite: suite.kind)
            for variant in suite.variants
            if variant.name in (self.variants or [variant.name])
        ]

    def filters(self, matrix: Matrix) -> Iterator[str]:
        """What makes this run partial before pytest has a say."""
        whole = replace(self, suites=(), variants=())
        if len(self.selected(matrix)) < len(whole.selected(matrix)):
            yield from (f"--suite {name}" for name in self.suites)
            yield from (f"--variant {name}" for name in self.variants)
        if self.only_benchmarks:
            yield "only benchmarks"
        if self.attached:  # there is no log for failure patterns to read
            yield "attached to the terminal"


def _check(what: str, names: Iterable[str], known: Sequence[str]) -> None:
    for name in names:
        if name not in known:
            raise KernelmatrixError(Kind.BAD_USAGE, f"--{what}", unknown(what, name, set(known)))


def parse_workers(text: str) -> Count:
    if text in ("auto", "logical"):
        return "auto"
    if not text.isdecimal() or len(text) > 4 or int(text) > _MOST_WORKERS:
        raise KernelmatrixError(
            Kind.BAD_USAGE, "-n", f"should be 'auto' or a number from 0 to {_MOST_WORKERS}, not {text!r}"
        )
    return int(text)


def take_option(args: Sequence[str], *flags: str) -> tuple[list[str], list[str]]:
    """The arguments without this option, and its values. Nothing after `--` is an option."""
    rest, values = [], []
    remaining = iter(args)
    for arg in remaining:
        attached = (
            arg[len(flag) :].removeprefix("=") for flag in flags if arg.startswith(flag + "=" * (len(flag) > 2))
        )
        if arg == "--":
            rest += [arg, *remaining]
        elif arg in flags:
            if (value := next(remaining, None)) is None:
                raise KernelmatrixError(Kind.BAD_USAGE, arg, "needs a value")
            values.append(value)
        elif (value := next(attached, None)) is not None:
            values.append(value)
        else:
            rest.append(arg)
    return rest, values

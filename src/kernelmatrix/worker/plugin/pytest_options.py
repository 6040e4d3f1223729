"""Read pytest's options for the host. Only pytest can tell an option's value from a path."""

from __future__ import annotations

import argparse
import json
from pathlib import Path

import pytest

from ...model.events import Configured
from .. import private
from ..processes.process import Process

# The flags that filter tests, by the name under which pytest stores their value.
_FILTER_FLAGS = {
    "keyword": "-k",
    "markexpr": "-m",
    "deselect": "--deselect",
    "ignore": "--ignore",
    "ignore_glob": "--ignore-glob",
    "stepwise": "--stepwise",
    "inifilename": "-c",
}
# The values of `-o` and of `-p` that change which tests are collected.
_COLLECTION_SETTING_PREFIXES = ("python_", "norecursedirs", "addopts", "collect_")
_DISABLED_COLLECTORS = ("no:python", "no:unittest", "no:doctest")
# With one of these, pytest lists something and runs no tests.
_LISTING_OPTIONS = (
    "collectonly",
    "help",
    "markers",
    "setuponly",
    "setupplan",
    "showfixtures",
    "show_fixtures_per_test",
)


def read_options(process: Process, config: pytest.Config) -> Configured:
    """Return the event that tells the host how pytest has parsed its arguments.

    Only the arguments that the user gave for this run count as filters. The project's `addopts` define its suites.
    """
    user_options = private.parse_without_addopts(config, process.plan.user_args)
    named_tests = [_relative_test_id(process, argument) for argument in user_options.file_or_dir]
    filters = named_tests + _filter_arguments(user_options)
    last_failed = _take_over_last_failed(process, config)
    if last_failed is not None:
        filters.append("--lf")

    return Configured(
        process.name,
        filters=tuple(filters),
        named=tuple(named_tests),
        options=tuple(argument for argument in process.plan.user_args if argument not in user_options.file_or_dir),
        last_failed=last_failed,
        by_expression=bool(user_options.keyword or user_options.markexpr),
        listing=not process.plan.collect_only
        and any(config.getoption(name, default=False) for name in _LISTING_OPTIONS),
        maxfail=config.getoption("maxfail") or 0,
        junit=config.getoption("xmlpath", default=None) or "",
        coverage=config.pluginmanager.hasplugin("_cov") and not config.getoption("no_cov"),  # "_cov" is pytest-cov
    )


def _relative_test_id(process: Process, argument: str) -> str:
    """Return a path or a test id from the command line, relative to the project's root."""
    path, separator, name = argument.partition("::")
    return process.relative_path(Path(process.plan.root, path)) + separator + name


def _filter_arguments(user_options: argparse.Namespace) -> list[str]:
    """Return the options that may leave tests out, as the user would type them."""
    filters = []
    for name, flag in _FILTER_FLAGS.items():
        value = getattr(user_options, name, None)
        if isinstance(value, list):
            value = " ".join(value)
        if value:
            filters.append(f"{flag} {value}")
    for setting in user_options.override_ini or ():
        if setting.startswith(_COLLECTION_SETTING_PREFIXES):
            filters.append(f"-o {setting}")
    for plugin in user_options.plugins:
        if plugin in _DISABLED_COLLECTORS:
            filters.append(f"-p {plugin}")
    return filters


def _take_over_last_failed(process: Process, config: pytest.Config) -> tuple[str, ...] | None:
    """Turn off pytest's `--lf`, and return the tests that it should run. None means all of them.

    pytest's own list of failures lacks the tests that crashed. Also, pytest would run every test of a suite that had
    no failure.
    """
    if not config.getoption("lf", default=False):
        return None
    config.option.lf = False
    try:
        failed = tuple(json.loads(Path(process.plan.last_failed).read_bytes())["tests"])
    except (OSError, ValueError):
        failed = ()
    if failed or config.getoption("last_failed_no_failures") == "none":
        return failed
    return None

"""The pytest plugin that the host loads into each batch. It puts the parts together.

PYTEST_DONT_REWRITE, so that a warm start may import it first.
"""

from __future__ import annotations

import os

import pytest

from ...model import codec
from .. import private
from ..drift.drift_plugin import Drift
from ..drift.failed_lookups import watch
from ..processes import warm_start
from ..processes.process import current
from . import fixtures
from .children import Children
from .collection_imports import Imports
from .controller import Controller
from .emulation_outcomes import Emulated
from .leaks import Leaks
from .markers import Markers
from .narrowing import Narrowing
from .outcomes import Outcomes
from .retries import Retries
from .selection import Selection, read_options
from .session_events import Session
from .teardowns import Teardowns

_MARKERS = "kernelmatrix-markers"
_IMPORTS = "kernelmatrix-imports"


def pytest_addoption(pluginmanager: pytest.PytestPluginManager) -> None:
    """The earliest hook: before any conftest, so that theirs override our fixtures."""
    process = current()
    if process.role == "worker":
        os.dup2(2, 1)  # execnet has pointed it at /dev/null
    warm_start.start_watching(process)
    process.prepare_imports()
    markers = Markers(process.plan.platform)
    imports = Imports(process, markers)
    pluginmanager.register(markers, _MARKERS)
    pluginmanager.register(fixtures)
    if process.plan.platform.target.interpreted:
        pluginmanager.register(Emulated(process.plan.platform, 0.0 if process.plan.attached else process.plan.timeout))
    if watch.upstreams:
        pluginmanager.register(Drift(process))
    pluginmanager.register(imports, _IMPORTS)
    private.around_conftests(pluginmanager, imports.load_conftest)


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    process, manager = current(), config.pluginmanager
    markers = manager.getplugin(_MARKERS)
    private.set_cache_dir(config, f"{process.plan.cache}/pytest")
    options = read_options(process, config)
    selection = Selection(process, markers, manager.getplugin(_IMPORTS).names, options)
    manager.register(selection)
    manager.register(Narrowing(process, config))
    manager.register(Session(process, selection))
    if process.role == "worker":
        private.send_to_controller(config, codec.made_printable)
    else:
        process.emit(options)
    config.option.xmlpath = None  # each batch would overwrite the last one's; the host writes it whole
    if process.plan.retries:
        config.option.maxfail = 0  # a failure may yet turn out flaky; the host counts afterwards
    if not process.plan.attached:
        private.refuse_to_read_stdin()
    if process.plan.xdist:
        config.option.loadgroup = False  # our scheduler keeps groups together without renaming their tests
        config.option.benchmark_disable = True  # pytest-benchmark's tests wait for the serial phase
    elif "--benchmark-disable" not in config.invocation_params.args:
        config.option.benchmark_enable = True  # projects disable it in `addopts`, to keep plain pytest quick
    if process.role == "controller":
        manager.register(Controller(process, config))
    else:
        leaks = Leaks(undo=process.plan.undo_leaks)
        teardowns, retries = Teardowns(process), Retries()
        for plugin in (leaks, teardowns, Children(process), retries):
            manager.register(plugin)
        manager.register(Outcomes(process, markers, leaks, teardowns, retries))

"""Putting the native engine's faults and warnings into words: the kernel, the line, the element and the program."""

from __future__ import annotations

import os

import triton

from ....model.finding_kinds import Kind
from ...native.native_kernel import NativeLaunch
from ...native.runtime_types import LaunchEvent, Report
from ..emulation_state import OutOfBounds, emulation
from .errors import CannotRun

_TRITON_FOLDER = os.path.dirname(triton.__file__)
_STRAY_VERBS = {LaunchEvent.STRAY_LOAD: "loads", LaunchEvent.STRAY_STORE: "stores", LaunchEvent.STRAY_UPDATE: "updates"}
# What this program does, and what the other one did.
_RACE_VERBS = {
    LaunchEvent.LOAD_AFTER_STORE: ("loads", "stores"),
    LaunchEvent.STORE_AFTER_LOAD: ("stores", "loads"),
    LaunchEvent.STORE_AFTER_STORE: ("stores", "also stores"),
}

# Each kind of warning is given once for a line of a kernel, however many launches have it.
_reported: set[tuple[Kind, str, str]] = set()


def error_for(event: LaunchEvent, name: str, launch: NativeLaunch) -> BaseException:
    """Return the exception for a launch that has stopped early."""
    if event is LaunchEvent.OUT_OF_MEMORY:
        return CannotRun(f"there is not enough memory to run {name}")
    fault = launch.fault
    where = f"program {_program(launch, fault.program)}, at {_line(launch, fault)}"
    if event is LaunchEvent.FAILED_ASSERTION:
        return AssertionError(f"{launch.kernel.translated.sites[fault.site].message} (in {name}, {where})")
    if event is LaunchEvent.DEADLOCK:
        return CannotRun(f"{name} waits for a write that no program of its launch makes ({where})")
    element = _element(launch, fault)
    if fault.region:
        region = launch.arguments.regions[fault.region]
        element += f", whose storage has {(region.end - region.start) // fault.size}"
    return OutOfBounds(f"{name} {_STRAY_VERBS[event]} out of bounds: {element} ({where})")


def report_warnings(name: str, launch: NativeLaunch) -> None:
    for warning in launch.warnings:
        kind, message = _describe_warning(launch, warning)
        line = _line(launch, warning)
        if (kind, name, line) not in _reported:
            _reported.add((kind, name, line))
            emulation.warn(kind, name, f"at {line}, program {_program(launch, warning.program)} {message}")


def _describe_warning(launch: NativeLaunch, warning: Report) -> tuple[Kind, str]:
    event = LaunchEvent(warning.event)
    if event is LaunchEvent.FALSE_ASSUMPTION:
        return Kind.FALSE_ASSUMPTION, "assumes something that is false; the compiler may rely on it"
    element = _element(launch, warning)
    if event is LaunchEvent.OUTSIDE_VIEW:
        return Kind.OUTSIDE_VIEW, f"reaches {element}, which is in its storage but outside the view that was passed"
    verb, other_verb = _RACE_VERBS[event]
    other = _program(launch, warning.other_program)
    return Kind.RACE, f"{verb} {element}, which program {other} {other_verb}; a GPU may run them in either order"


def _program(launch: NativeLaunch, number: int) -> tuple[int, int, int]:
    columns, rows, _ = launch.grid
    return number % columns, number // columns % rows, number // columns // rows


def _element(launch: NativeLaunch, report: Report) -> str:
    """Name the place of an access. Elements count from the start of the argument's storage."""
    if not report.region:
        return f"address {report.address:#x}"
    number = (report.address - launch.arguments.regions[report.region].start) // report.size
    return f"element {number} of {launch.arguments.region_names[report.region]}"


def _line(launch: NativeLaunch, report: Report) -> str:
    """Return the innermost line of the user's own code that leads to an operation."""
    for file, line in launch.kernel.translated.sites[report.site].calls:
        if not file.startswith(_TRITON_FOLDER):
            return f"{file.removeprefix(os.getcwd() + os.sep)}:{line}"
    return "an unknown line"

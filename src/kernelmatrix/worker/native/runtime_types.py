"""The structures of c/runtime.h, for ctypes. That file says what each field means."""

from __future__ import annotations

import ctypes
from ctypes import POINTER, c_int64, c_void_p
from enum import IntEnum

_REGION_SHIFT = 52
_ADDRESS_BIAS = 1 << (_REGION_SHIFT - 1)
_MAX_WARNINGS = 16


def tagged_pointer(address: int, region: int) -> int:
    """Return a pointer as a kernel holds it: with the number of its region."""
    return (region << _REGION_SHIFT) + _ADDRESS_BIAS + address


class LaunchEvent(IntEnum):
    """Why a launch has returned to Python, or what it warns of."""

    FINISHED = 0
    PAUSED = 1
    STRAY_LOAD = 2
    STRAY_STORE = 3
    STRAY_UPDATE = 4
    FAILED_ASSERTION = 5
    DEADLOCK = 6
    OUT_OF_MEMORY = 7
    LOAD_AFTER_STORE = 8
    STORE_AFTER_LOAD = 9
    STORE_AFTER_STORE = 10
    FALSE_ASSUMPTION = 11
    OUTSIDE_VIEW = 12


def _integers(names: str) -> list[tuple[str, type]]:
    return [(name, c_int64) for name in names.split()]


class Region(ctypes.Structure):
    """The memory of one tensor argument."""

    _fields_ = (
        *_integers("start end view_start view_end owner unit"),
        ("writers", c_void_p),
        ("readers", c_void_p),
        ("written_pages", c_void_p),
    )


class Report(ctypes.Structure):
    """A fault or a warning."""

    _fields_ = _integers("event site program other_program region address size")


class Launch(ctypes.Structure):
    """One launch, with its arguments and its progress."""

    _fields_ = (
        ("kernel", c_void_p),
        ("words", POINTER(c_int64)),
        ("regions", POINTER(Region)),
        ("region_count", c_int64),
        ("grid", c_int64 * 3),
        *_integers("stack_bytes work_left started changes"),
        ("fault", Report),
        ("warnings", Report * _MAX_WARNINGS),
        ("warning_count", c_int64),
        ("scheduler", c_void_p),
    )

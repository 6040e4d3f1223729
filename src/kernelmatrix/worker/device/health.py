"""Noticing that a device error has made this process useless."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ...model.targets import Target
from ...model.text import first_line
from ..emulate.emulation_state import REFUSED
from . import frameworks

# After any of these, CUDA and HIP fail every later call in the process.
_FATAL = re.compile(
    r"illegal memory access|illegal instruction was encountered|device-side assert triggered"
    r"|unspecified launch failure|misaligned address|uncorrectable (ECC|NVLink) error|hardware stack error"
    r"|launch timed out and was terminated|Memory access fault by GPU"
    r"|CUDA_ERROR_(ILLEGAL_ADDRESS|ILLEGAL_INSTRUCTION|MISALIGNED_ADDRESS|LAUNCH_FAILED|ASSERT|ECC_UNCORRECTABLE)"
    r"|(cuda|hip)Error(IllegalAddress|IllegalInstruction|MisalignedAddress|LaunchFailure|Assert)"
    r"|HSA_STATUS_ERROR_(MEMORY_FAULT|MEMORY_APERTURE_VIOLATION|EXCEPTION|ILLEGAL_INSTRUCTION)",
    re.IGNORECASE,
)
# By name, because a script may have neither pytest nor unittest.
_NOT_FAILURES = {"Skipped", "SkipTest", "XFailed", "Exit", "KeyboardInterrupt", "GeneratorExit", "EmulationLimit"}


def causes(error: BaseException | None, *, implicit: bool = True) -> Iterator[BaseException]:
    """An exception, and those that led to it."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or (error.__context__ if implicit else None)


def is_failure(error: BaseException) -> bool:
    """Whether pytest counts this exception as a failure, and not as a skip or a request to stop."""
    if any(kind.__name__ == "BaseExceptionGroup" for kind in type(error).__mro__):  # or its backport
        return any(map(is_failure, error.exceptions))  # type: ignore[attr-defined]
    return _NOT_FAILURES.isdisjoint(kind.__name__ for kind in type(error).__mro__)


def fatal_error(error: BaseException | None) -> str | None:
    return next((first_line(message) for message in map(describe, causes(error)) if _FATAL.search(message)), None)


def describe(error: BaseException) -> str:
    try:
        message = str(vars(error).get(REFUSED, error))
    except Exception:  # noqa: BLE001 - someone else's __str__
        message = "(unprintable)"
    if "error calling callback" in message[:100]:  # Pallas's interpreter buries the cause under a traceback
        message = "\n".join([*re.findall(r"^\w+Error: .*", message, re.MULTILINE)[-1:], message])
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


def check(target: Target, *, thorough: bool) -> str | None:
    """What is wrong with the device, if anything.

    Kernels run asynchronously, so without a wait after each test a fault would land on the next one.
    """
    try:
        if device := frameworks.torch_device(target):
            device.synchronize()
            if thorough:
                frameworks.imported("torch").ones(1, device=target.device).item()
        if thorough and target.runs_on.kind != "cpu" and frameworks.jax_started():
            frameworks.imported("jax").device_put(1.0).item()
    except Exception as error:  # noqa: BLE001 - each framework and driver has its own
        return first_line(describe(error))
    return None

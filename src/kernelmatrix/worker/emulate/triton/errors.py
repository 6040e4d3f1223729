"""Errors of a launch: one that an engine cannot run, and one that does not compile."""

from __future__ import annotations

from typing import NoReturn

from ....model.text import first_line
from ...device.health import describe_error, exception_chain


class CannotRun(BaseException):
    """The interpreter or the native engine cannot finish a launch. The code that started it decides the outcome."""


def raise_uninterpretable(feature: str) -> NoReturn:
    raise CannotRun(f"Triton's interpreter cannot run {feature}")


def compiler_message(error: BaseException) -> str:
    """Return the line of a compile error that says what is wrong.

    The compiler starts its text with a quote of the source, and wraps the error once for every inlined function.
    """
    *_, root_cause = exception_chain(error, implicit=False)
    return first_line(str(getattr(root_cause, "error_message", None) or describe_error(root_cause)))

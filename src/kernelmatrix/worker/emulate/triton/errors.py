"""The error for a launch that Triton's interpreter cannot run."""

from __future__ import annotations

from typing import NoReturn


class Uninterpretable(BaseException):
    """The interpreter cannot finish a launch. The code that started the launch decides the test's outcome."""


def raise_uninterpretable(feature: str) -> NoReturn:
    raise Uninterpretable(f"Triton's interpreter cannot run {feature}")

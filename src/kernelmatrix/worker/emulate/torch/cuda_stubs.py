"""Make the simple functions that replace parts of `torch.cuda`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

from ..emulation_state import emulation


def stub_that_returns(value: object) -> Callable[..., Any]:
    """Return a function that accepts any arguments, and always returns this value."""
    return lambda *_, **__: value


def unsupported(reason: str) -> Callable[..., NoReturn]:
    """Return a function that accepts any arguments, and stops the test as `unsupported`."""
    return lambda *_, **__: emulation.stop_unsupported(f"{reason}, which emulation cannot give")

"""The many spellings of a few units. Measurements are stored in microseconds, TB/s and TFLOP/s."""

from __future__ import annotations

import re
from dataclasses import dataclass

RESOURCES = ("shared_memory", "registers", "spills")  # from the compiler, and so exact
RATES = ("bandwidth", "throughput")

_MICROSECONDS = {"n": 1e-3, "nano": 1e-3, "u": 1, "µ": 1, "μ": 1, "micro": 1, "m": 1e3, "milli": 1e3, "": 1e6}
_DURATION = rf"({'|'.join(_MICROSECONDS)})(?:s|secs?|seconds?)"
_TIME = re.compile(rf"{_DURATION}(?:/(?:it|iter|iteration|op|call))?")
_PER_SECOND = r"(?:ps|[/_](?:s|sec|second))"
_BANDWIDTH = re.compile(rf"([kmgtp]?)(i?)(b|bytes?|bits?){_PER_SECOND}")
_THROUGHPUT = re.compile(rf"([kmgtp]?)flops?{_PER_SECOND}?|([gtp])op(?:s|s?{_PER_SECOND})")
_PER_TIME = re.compile(rf"/(?:{_DURATION}|min|minute|hour)(?:/|$)")
_TIME_PER_THING = re.compile(rf"{_DURATION}/(\w+)")


@dataclass(frozen=True)
class Unit:
    """A unit that measurements are stored in."""

    metric: str
    name: str
    scale: float  # from the unit as written to this one


def normalise(written: str) -> Unit | None:
    """Return the stored unit for a time, a bandwidth or a FLOP rate, and None for anything else."""
    text = _plain(written)
    if match := _TIME.fullmatch(text):
        return Unit("time", "us", _MICROSECONDS[match[1]])
    if match := _BANDWIDTH.fullmatch(text):
        # `Gb/s` is bits. `gbps` is how Triton's tutorials write bytes.
        prefix, binary, word = match.groups()
        scale = (1024 if binary else 1000) ** _power(prefix) / 1e12
        if word.startswith("bit") or re.match(r"[KMGT]i?b[/p]", written.strip()):
            scale /= 8
        return Unit("bandwidth", "TB/s", scale)
    if match := _THROUGHPUT.fullmatch(text):
        return Unit("throughput", "TFLOP/s", 1000 ** _power(match[1] or match[2] or "") / 1e12)
    return None


def direction(written: str) -> str:
    """Return which way is better in this unit: `higher`, `lower`, or nothing if the unit does not say."""
    text = _plain(written)
    if known := normalise(written):
        return "higher" if known.metric in RATES else "lower"
    if _PER_TIME.search(text):  # as in tokens/s
        return "higher"
    if _TIME_PER_THING.fullmatch(text):  # as in ms/token
        return "lower"
    return ""


def _plain(written: str) -> str:
    """Return a unit in lower case, without spaces, and with a slash for "per"."""
    return re.sub(r"[\s_-]per[\s_-]", "/", written.strip().lower()).replace(" ", "")


def _power(prefix: str) -> int:
    """Return the power of 1000 that a prefix stands for."""
    return ["", "k", "m", "g", "t", "p"].index(prefix)

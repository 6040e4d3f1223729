"""Reading a column's name: the unit of its figures, and whose figures they are."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..model import units

# Words of a column's name: those that say nothing of whose figure it is, and those that make it no figure or label.
PLAIN = re.compile(r"time|latency|duration|runtime|kernel|bw|bandwidth|throughput|perf|avg|average|mean|median")
DERIVED = re.compile(r"speed-?up|ratio|err(or)?|diff|std|stdd?ev|iqr|mfu|util(i[sz]ation)?|efficiency|.*%")
_QUANTILE = re.compile(r"min|max|p\d\d")

# One thing over others, as in `GB/s`, `tokens_per_second_per_gpu`, `tokensPerSec` and `(per second)`.
_PER = r"(?: ?/ ?|(?i:[ _-]per[ _-]|(?<![^(\[])per[ _-])|(?<=[a-z])Per(?=[A-Z]))"
_QUOTIENT = re.compile(rf"(?<![^\W_])[^\W_]*?(?:{_PER}(?:(?!Per[A-Z])[^\W_])+)+")

# `elapsed_s` is a time and `tok_s` is a rate. These words tell which a name is.
_TIME = re.compile(r"(wall|run|cpu|gpu)?time|latency|lat|duration|elapsed|wall|ttft|tpot")
_TIMED = re.compile(
    r"compile|warmup|fwd|bwd|forward|backward|kernel|ref|reference|baseline|ours|eager"
    r"|triton|torch|pytorch|jax|pallas|cuda|hip|cublas|cudnn|ck|cpu|gpu"
)
_STATISTIC = re.compile(rf"avg|average|mean|median|total|{_QUANTILE.pattern}")
_RATE = re.compile(r"throughput|bandwidth|bw|rate|speed")
_COUNTED = re.compile(r"[kmg]?((tok|img|elem|req)s?|(token|sample|item|element|image|request|iter|op|byte)s)|[kmgt]i?b")


@dataclass(frozen=True)
class Column:
    """A column of figures."""

    unit: str  # empty if each cell has its own
    whose: str
    quantile: str
    ambiguous: bool = False  # its name could mean a time or a rate

    @classmethod
    def of(cls, unit: str, words: Sequence[str], *, ambiguous: bool = False) -> Column:
        """Make a column from its unit and the other words of its name."""
        quantile = next((word.lower() for word in words if _QUANTILE.fullmatch(word.lower())), "")
        whose = (word for word in words if not PLAIN.fullmatch(word.lower()) and word.lower() != quantile)
        return cls(unit, "_".join(whose), quantile, ambiguous)


def words_of(name: str) -> list[str]:
    return [word for word in re.split(r"[\s_()\[\]]+", name) if word]


def has_word(name: str, pattern: re.Pattern[str]) -> bool:
    return _any_is(pattern, words_of(name))


def _any_is(pattern: re.Pattern[str], words: Sequence[str]) -> bool:
    return any(pattern.fullmatch(word.lower()) for word in words)


def read(name: str, declared_unit: str) -> Column | None:
    """Return the column that this name describes, or None if the name has no unit.

    `triton (ms)` is triton's time. `declared_unit` settles a name that could be a time or a rate.
    """
    bracketed = re.search(r"(.*)[(\[] *(\w+) *[)\]] *$", name)
    if bracketed:  # a unit there has the last word
        unit, rest = bracketed[2], words_of(bracketed[1])
        if _is_unit(unit) and not _may_be_a_rate(name, unit, rest):
            return Column.of(unit, rest)
    for found in _QUOTIENT.finditer(name):
        if column := _quotient(name, found):
            return column
    words = words_of(name)
    for size in (2, 1):  # as in gb_s
        last, first = "_".join(words[-size:]), "_".join(words[:size])
        if _is_unit(last) and words != ["s"]:
            rest = words[:-size]
            if not _may_be_a_rate(name, last, rest):
                return Column.of(last, rest)
            return _settled(last, rest, declared_unit)
        if _is_unit(first) and first != "s":  # `s_kv` is a length
            return Column.of(first, words[size:])
    return None


def _quotient(name: str, found: re.Match[str]) -> Column | None:
    """Return the column whose unit is this part of its name, or the start of this part."""
    before, after = name[: found.start()], name[found.end() :]
    top, *bottom = re.split(_PER, found[0])
    whole, below = "/".join([top, *bottom]), "/".join(bottom)
    if _any_is(_STATISTIC, [top]) or below == "S":  # `max/min` and `N/S` are no rates
        return None
    if (top == "t" or _any_is(_TIME, [top]) or _any_is(PLAIN, [top])) and _is_unit(below) and "/" in found[0]:
        return Column.of(below, words_of(f"{before} {after}"))  # `Time / ms`
    # In `ms per step` and `GB/s per GPU`, the last words say whose figure it is.
    if per := re.search(r"(?i)[ _]per[ _]", found[0]):
        unit, rest = found[0][: per.start()], found[0][per.start() :]
        if _is_unit(unit) and not units.direction(f"x{rest}"):
            return Column.of(unit, words_of(f"{before} {rest}{after}"))
    if units.direction(whole) or _is_unit(top):
        return Column.of(whole, words_of(f"{before} {after}"))
    return None


def _is_unit(word: str) -> bool:
    # A bare S is a sequence's length, and bare FLOPs are a count.
    return word not in ("S", "FLOPs", "flops") and units.normalise(word) is not None


def _may_be_a_rate(name: str, unit: str, rest: Sequence[str]) -> bool:
    """Whether the unit of time at the end of a name may be short for "per" that unit."""
    known = units.normalise(unit)
    if not rest or known is None or known.metric != "time" or _any_is(_TIME, rest[:1]):
        return False
    in_seconds, in_brackets = unit.lower().startswith("s"), name.rstrip().endswith((")", "]"))
    if in_brackets:
        return in_seconds and _any_is(_RATE, rest)
    if _any_is(_RATE, rest) or _counts_things(rest):
        return True
    subjects = [word for word in rest if not _STATISTIC.fullmatch(word.lower())]
    return in_seconds and bool(subjects) and not (_any_is(_TIME, subjects) or _any_is(_TIMED, subjects[-1:]))


def _counts_things(words: Sequence[str]) -> bool:
    """Whether a name counts things, as `tokens_ms` and `tokens_per_gpu_ms` do and `gather_tokens_fwd_ms` does not."""
    lowered = [word.lower() for word in words]
    if "per" in lowered[1:]:
        return _any_is(_COUNTED, [lowered[lowered.index("per", 1) - 1]])
    return _any_is(_COUNTED, [word for word in lowered if word not in ("gpu", "cpu", "device")][-1:])


def _settled(unit: str, rest: Sequence[str], declared_unit: str) -> Column:
    if units.direction(declared_unit) == "higher":
        return Column.of(declared_unit, rest[:-1])  # the last word is what is counted
    # The entry's unit may be meant for other columns.
    is_a_time = units.normalise(declared_unit) == units.normalise(unit) and not _counts_things(rest)
    return Column.of(unit, rest, ambiguous=not is_a_time)

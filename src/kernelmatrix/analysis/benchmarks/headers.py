"""Reading a column's name: the unit of its figures, and whose figures they are."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ...model import units

# Words of a column's name: those that say nothing of whose figure it is, and those that make it no figure or label.
PLAIN = re.compile(r"time|latency|duration|runtime|kernel|bw|bandwidth|throughput|perf|avg|average|mean|median")
DERIVED = re.compile(r"speed-?up|ratio|err(or)?|diff|std|stdd?ev|iqr|mfu|util(i[sz]ation)?|efficiency|.*%")
_QUANTILE = re.compile(r"min|max|p\d\d")

# One thing over others, as in `GB/s`, `tokens_per_second_per_gpu`, `tokensPerSec` and `(per second)`.
_PER = r"(?: ?/ ?|(?i:[ _-]per[ _-]|(?<![^(\[])per[ _-])|(?<=[a-z])Per(?=[A-Z]))"
_QUOTIENT = re.compile(rf"(?<![^\W_])[^\W_]*?(?:{_PER}(?:(?!Per[A-Z])[^\W_])+)+")

# `elapsed_s` is a time and `tok_s` is a rate. These words tell which a name is.
_TIMED = re.compile(
    r"(wall|run|cpu|gpu)?time|latency|duration|elapsed|wall|ttft|tpot|compile|warmup|fwd|bwd|forward|backward"
    r"|kernel|ref|reference|baseline|ours|eager|triton|torch|pytorch|jax|pallas|cuda|hip|cublas|cudnn|ck|cpu|gpu"
)
_STATISTIC = re.compile(rf"avg|average|mean|median|total|{_QUANTILE.pattern}")
_RATE = re.compile(r"throughput|bandwidth|bw|rate|speed")
_COUNTED = re.compile(r"[kmg]?(tok|token|sample|item|elem|element|img|image|req|request|op|byte)s")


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
    for found in _QUOTIENT.finditer(name):
        unit = re.sub(_PER, "/", found[0])
        if units.direction(unit) or _is_unit(unit.partition("/")[0]):
            return Column.of(unit, words_of(f"{name[: found.start()]} {name[found.end() :]}"))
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


def _is_unit(word: str) -> bool:
    # A bare S is a sequence's length, and bare FLOPs are a count.
    return word not in ("S", "FLOPs", "flops") and units.normalise(word) is not None


def _may_be_a_rate(name: str, unit: str, rest: Sequence[str]) -> bool:
    """Whether the unit of time at the end of a name may be short for "per" that unit."""
    known = units.normalise(unit)
    if not rest or known is None or known.metric != "time":
        return False
    if _any_is(_RATE, rest):
        return True
    if name.rstrip().endswith((")", "]")):
        return False
    if _any_is(_COUNTED, rest[-1:]):
        return True
    in_seconds = unit.lower().startswith("s")
    only_statistics = all(_STATISTIC.fullmatch(word.lower()) for word in rest)
    names_a_time = _any_is(_TIMED, rest[-1:]) or (_any_is(_STATISTIC, rest[-1:]) and _any_is(_TIMED, rest))
    return in_seconds and not only_statistics and not names_a_time


def _settled(unit: str, rest: Sequence[str], declared_unit: str) -> Column:
    if not declared_unit:
        return Column.of(unit, rest, ambiguous=True)
    if units.direction(declared_unit) == "lower":
        return Column.of(unit, rest)
    return Column.of(declared_unit, rest[:-1])  # the last word is what is counted

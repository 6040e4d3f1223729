"""Reading a column's name: the unit of its measurements, and the implementation that they belong to."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..model import units

# Words that mark a measurement, but do not name an implementation.
GENERIC_WORD = re.compile(r"time|latency|duration|runtime|kernel|bw|bandwidth|throughput|perf|avg|average|mean|median")
# Words that mark a column which is computed from others. It is neither a measurement nor a label.
DERIVED_WORD = re.compile(r"speed-?up|ratio|err(or)?|diff|std|stdd?ev|iqr|mfu|util(i[sz]ation)?|efficiency|.*%")
_QUANTILE_WORD = re.compile(r"min|max|p\d\d")

# `elapsed_s` is a time and `tok_s` is a rate. These words tell which of the two a name is.
_TIME_WORD = re.compile(r"(wall|run|cpu|gpu)?time|latency|lat|duration|elapsed|wall|ttft|tpot")
_TIMED_THING = re.compile(
    r"compile|warmup|fwd|bwd|forward|backward|kernel|ref|reference|baseline|ours|eager"
    r"|triton|torch|pytorch|jax|pallas|cuda|hip|cublas|cudnn|ck|cpu|gpu"
)
_STATISTIC_WORD = re.compile(rf"avg|average|mean|median|total|{_QUANTILE_WORD.pattern}")
_RATE_WORD = re.compile(r"throughput|bandwidth|bw|rate|speed")
_COUNTED_THING = re.compile(
    r"[kmg]?((tok|img|elem|req)s?|(token|sample|item|element|image|request|iter|op|byte)s)|[kmgt]i?b"
)

# One thing divided by others, as in `GB/s`, `tokens_per_second_per_gpu`, `tokensPerSec` and `(per second)`.
_PER = r"(?: ?/ ?|(?i:[ _-]per[ _-]|(?<![^(\[])per[ _-])|(?<=[a-z])Per(?=[A-Z]))"
_QUOTIENT = re.compile(rf"(?<![^\W_])[^\W_]*?(?:{_PER}(?:(?!Per[A-Z])[^\W_])+)+")
# A name that ends with one word in brackets, as in `triton (ms)`.
_BRACKETED_ENDING = re.compile(r"(.*)[(\[] *(\w+) *[)\]] *$")


@dataclass(frozen=True)
class Column:
    """A column of measurements."""

    unit: str  # empty if each cell has its own
    impl: str
    quantile: str
    ambiguous: bool = False  # its name could mean a time or a rate

    @classmethod
    def from_words(cls, unit: str, words: Sequence[str], *, ambiguous: bool = False) -> Column:
        """Make a column from its unit and the other words of its name."""
        quantiles = [word.lower() for word in words if _is_word(word, _QUANTILE_WORD)]
        quantile = quantiles[0] if quantiles else ""
        impl_words = [word for word in words if not _is_word(word, GENERIC_WORD) and word.lower() != quantile]
        return cls(unit, "_".join(impl_words), quantile, ambiguous)


def split_words(name: str) -> list[str]:
    return [word for word in re.split(r"[\s_()\[\]]+", name) if word]


def has_word(name: str, pattern: re.Pattern[str]) -> bool:
    return _any_word(split_words(name), pattern)


def _any_word(words: Sequence[str], pattern: re.Pattern[str]) -> bool:
    return any(_is_word(word, pattern) for word in words)


def _is_word(word: str, pattern: re.Pattern[str]) -> bool:
    return pattern.fullmatch(word.lower()) is not None


def parse_column(name: str, declared_unit: str) -> Column | None:
    """Return the column that this name describes, or None if the name has no unit.

    For example, `triton (ms)` is triton's time. If the name could be a time or a rate, `declared_unit` decides.
    """
    # A unit in brackets at the end wins over any other unit in the name.
    if bracketed := _BRACKETED_ENDING.search(name):
        unit = bracketed[2]
        other_words = split_words(bracketed[1])
        if _is_unit(unit) and not _may_be_a_rate(name, unit, other_words):
            return Column.from_words(unit, other_words)
    for quotient in _QUOTIENT.finditer(name):
        if column := _column_from_quotient(name, quotient):
            return column
    return _column_from_outer_words(name, declared_unit)


def _column_from_quotient(name: str, quotient: re.Match[str]) -> Column | None:
    """Return the column for a name that has a quotient, such as `GB/s`. Return None if the quotient has no unit."""
    text = quotient[0]
    before = name[: quotient.start()]
    after = name[quotient.end() :]
    numerator, *divisors = re.split(_PER, text)
    denominator = "/".join(divisors)
    if _is_word(numerator, _STATISTIC_WORD) or denominator == "S":  # `max/min` and `N/S` are not rates
        return None

    # In `Time / ms`, the unit comes after the slash.
    names_a_quantity = numerator == "t" or _is_word(numerator, _TIME_WORD) or _is_word(numerator, GENERIC_WORD)
    if names_a_quantity and _is_unit(denominator) and "/" in text:
        return Column.from_words(denominator, split_words(f"{before} {after}"))

    # In `ms per step` and `GB/s per GPU`, the last words say what was measured, and are not a part of the unit.
    if per := re.search(r"(?i)[ _]per[ _]", text):
        unit = text[: per.start()]
        ending = text[per.start() :]
        if _is_unit(unit) and not units.direction(f"x{ending}"):
            return Column.from_words(unit, split_words(f"{before} {ending}{after}"))

    unit = "/".join([numerator, *divisors])
    if units.direction(unit) or _is_unit(numerator):
        return Column.from_words(unit, split_words(f"{before} {after}"))
    return None


def _column_from_outer_words(name: str, declared_unit: str) -> Column | None:
    """Return the column for a name that ends or starts with a unit, such as `triton_ms`. Otherwise return None."""
    words = split_words(name)
    for length in (2, 1):  # a unit may have two words, as in gb_s
        ending = "_".join(words[-length:])
        if _is_unit(ending) and words != ["s"]:
            other_words = words[:-length]
            if _may_be_a_rate(name, ending, other_words):
                return _time_or_rate(ending, other_words, declared_unit)
            return Column.from_words(ending, other_words)
        start = "_".join(words[:length])
        if _is_unit(start) and start != "s":  # `s_kv` is a sequence length
            return Column.from_words(start, words[length:])
    return None


def _is_unit(word: str) -> bool:
    # A bare S is a sequence length, and bare FLOPs are a count.
    return word not in ("S", "FLOPs", "flops") and units.normalise(word) is not None


def _may_be_a_rate(name: str, unit: str, other_words: Sequence[str]) -> bool:
    """Return whether the unit of time at the end of a name may be short for "per" that unit, as in `tok_s`."""
    known_unit = units.normalise(unit)
    if not other_words or known_unit is None or known_unit.metric != "time" or _is_word(other_words[0], _TIME_WORD):
        return False
    is_seconds = unit.lower().startswith("s")
    is_in_brackets = name.rstrip().endswith((")", "]"))
    if is_in_brackets:
        return is_seconds and _any_word(other_words, _RATE_WORD)
    if _any_word(other_words, _RATE_WORD) or _counts_things(other_words):
        return True
    # `mean_s`, `kernel_time_s` and `triton_s` are times. An unknown word before `s`, as in `frames_s`, may be a rate.
    subjects = [word for word in other_words if not _is_word(word, _STATISTIC_WORD)]
    if not is_seconds or not subjects:
        return False
    return not _any_word(subjects, _TIME_WORD) and not _is_word(subjects[-1], _TIMED_THING)


def _counts_things(words: Sequence[str]) -> bool:
    """Return whether a name counts things. `tokens_ms` and `tokens_per_gpu_ms` do; `gather_tokens_fwd_ms` does not."""
    lowered = [word.lower() for word in words]
    if "per" in lowered[1:]:
        word_before_per = lowered[lowered.index("per", 1) - 1]
        return _is_word(word_before_per, _COUNTED_THING)
    subjects = [word for word in lowered if word not in ("gpu", "cpu", "device")]
    return bool(subjects) and _is_word(subjects[-1], _COUNTED_THING)


def _time_or_rate(unit: str, other_words: Sequence[str], declared_unit: str) -> Column:
    """Return a column that could be a time or a rate. It is ambiguous unless the declared unit decides."""
    if units.direction(declared_unit) == "higher":
        return Column.from_words(declared_unit, other_words[:-1])  # the last word is the thing that is counted
    # The declared unit may be meant for other columns, so it decides only if it is this column's unit.
    is_time = units.normalise(declared_unit) == units.normalise(unit) and not _counts_things(other_words)
    return Column.from_words(unit, other_words, ambiguous=not is_time)

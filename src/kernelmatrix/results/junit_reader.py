"""Other tools' junit: pytest's, gtest's, ctest's, and their like."""

from __future__ import annotations

import contextlib
import hashlib
import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from xml.parsers import expat

from ..model.finding_kinds import Kind
from ..model.findings import Finding, KernelmatrixError
from ..model.results import Outcome, Result, TestResult, nothing_ran, status_of
from ..model.text import clip, first_line, printable, shown
from ..system import json_files, text_files

MAX_BYTES = 256 << 20
_MOST_DEPTH = 100
_MOST_TEXT = 20_000
_ROOTS = ("testsuites", "testsuite")
_VERDICTS = {
    "failure": Outcome.FAILED,
    "error": Outcome.FAILED,
    "skipped": Outcome.SKIPPED,
    "flakyFailure": Outcome.FLAKY,
    "flakyError": Outcome.FLAKY,
    "rerunFailure": Outcome.FAILED,  # Surefire's, for a test that never passed
    "rerunError": Outcome.FAILED,
}
# What a case's `status` or `result` attribute may say.
_STATUSES = {
    **dict.fromkeys(("", "run", "completed", "pass", "passed", "ok", "success", "successful"), Outcome.PASSED),
    **dict.fromkeys(("fail", "failed", "failure", "error", "errored", "broken", "crashed", "timeout"), Outcome.FAILED),
    **dict.fromkeys(("notrun", "disabled", "suppressed", "skip", "skipped", "ignored", "pending"), Outcome.SKIPPED),
    "flaky": Outcome.FLAKY,
}
_OUTPUTS = ("system-out", "system-err")
# XML forbids these, and tools copy them from a test's output all the same.
_CONTROLS = re.compile(
    r"\x1b\[[0-9;]*m|[\x00-\x08\x0b\x0c\x0e-\x1f]|&#(?:x0*(?:1?[0-8bcef]|1[9ad])|0*(?:[0-8]|1[124-9]|2\d|3[01]));", re.I
)


@dataclass(frozen=True, slots=True)
class Case:
    classname: str
    name: str
    file: str
    outcome: Outcome
    reason: str
    duration: float
    detail: str
    output: str


@dataclass
class Report:
    digest: bytes
    cases: list[Case] = field(default_factory=list)
    unexplained: bool = False  # a suite owns up to a failure that none of its cases shows
    ours: bool = False


class _NotJunit(Exception):
    pass


class _Reader:
    """Keeps no tree, so memory follows the number of cases."""

    def __init__(self, report: Report) -> None:
        self.report = report
        self._open: list[str] = []
        self._suite = ""
        self._suites: list[tuple[bool, int]] = []  # the open ones: whether it failed, and the troubled cases before it
        self._troubled = 0
        self._case_depth = 0  # of the element that the open case is, or 0 between cases
        self._case: Mapping[str, str] = {}
        self._verdicts: list[tuple[Outcome, Mapping[str, str]]] = []
        self._detail = self._output = ""

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        if not self._open:
            if tag not in _ROOTS:
                raise _NotJunit(tag)
            self.report.ours = attributes.get("name") == "kernelmatrix"
        if len(self._open) >= _MOST_DEPTH:
            raise ValueError(f"it is nested more than {_MOST_DEPTH} deep")
        # A failure between the cases, as in a suite's set-up, is a case of its own.
        if not self._case_depth and (tag == "testcase" or _VERDICTS.get(tag) is Outcome.FAILED):
            self._case = attributes if tag == "testcase" else {}
            self._case_depth = len(self._open) + 1
            self._verdicts, self._detail, self._output = [], "", ""
        if tag in _ROOTS:
            self._suite = attributes.get("name", "")
            self._suites.append((_says_failed(attributes), self._troubled))
        elif tag == "testcase" and self._case_depth <= len(self._open) and _says_failed(attributes):  # a nested one
            self._verdicts.append((Outcome.FAILED, {"message": f"{attributes.get('name', 'a part')} failed"}))
        elif tag in _VERDICTS and self._case_depth:
            self._verdicts.append((_VERDICTS[tag], attributes))
        self._open.append(tag)

    def text(self, text: str) -> None:
        if self._open[-1] in _OUTPUTS:
            self._output = (self._output + text)[-_MOST_TEXT:]
        elif self._open[-1] in _VERDICTS:
            self._detail = clip(self._detail + text, _MOST_TEXT)

    def end(self, _: str) -> None:
        if len(self._open) == self._case_depth:
            self._case_depth = 0
            case = self._finished_case()
            self.report.cases.append(case)
            self._troubled += case.outcome.fails or case.outcome in (Outcome.NOT_RUN, Outcome.FLAKY)
        if self._open.pop() in _ROOTS:
            failed, troubled_before = self._suites.pop()
            self.report.unexplained |= failed and self._troubled == troubled_before

    def _finished_case(self) -> Case:
        outcome, reason = self._outcome()
        classname, name, file = (printable(self._case.get(key, "")) for key in ("classname", "name", "file"))
        if not name and outcome.fails:
            classname, name = classname or printable(self._suite), "(outside any test)"
        detail = output = ""
        if outcome is not Outcome.PASSED:
            detail, output = printable(self._detail.strip()), printable(self._output.strip())
        duration = _number(self._case.get("time", ""))
        return Case(classname, name, file, outcome, printable(reason), duration, detail, output)

    def _outcome(self) -> tuple[Outcome, str]:
        by_attributes = self._outcome_by_attributes()
        failed = any(outcome.fails for outcome, _ in self._verdicts)
        if not self._case.get("name") and not failed:  # what pytest leaves of the test that it was interrupted in
            return Outcome.NOT_RUN, "the run was cut short"
        if not self._verdicts or (by_attributes[0].fails and not failed):
            return by_attributes
        return self._outcome_by_elements()

    def _outcome_by_attributes(self) -> tuple[Outcome, str]:
        if "line" in self._case and self._case.keys().isdisjoint(("time", "status", "result", "classname")):
            return Outcome.NOT_RUN, "it was only listed"  # as by --gtest_list_tests
        stated = {_STATUSES.get(word.strip().lower()): word for word in map(self._attribute, ("status", "result"))}
        if Outcome.FAILED in stated:
            return Outcome.FAILED, f"its status is {stated[Outcome.FAILED]}"
        if _says_failed(self._case):
            return Outcome.FAILED, "its attributes say that it failed"
        if None in stated:
            return Outcome.NOT_RUN, f"its status, {clip(stated[None], 60)!r}, does not say that it passed"
        if Outcome.SKIPPED in stated:
            return Outcome.SKIPPED, "disabled"
        return Outcome.FLAKY if Outcome.FLAKY in stated else Outcome.PASSED, ""

    def _attribute(self, name: str) -> str:
        return self._case.get(name, "")

    def _outcome_by_elements(self) -> tuple[Outcome, str]:
        outcome, attributes = max(self._verdicts, key=lambda each: each[0].fails)
        last_words = self._output.strip().rpartition("\n")[2]  # ctest gives nothing else
        reason, kind = attributes.get("message") or self._detail.strip() or last_words, attributes.get("type", "")
        if reason == "collection skipped" and (said := re.search(r"Skipped: (.*)['\"]\)", self._detail)):
            reason = said[1]
        # gtest's first line is only the place.
        reason = first_line(
            re.sub(r"^\S+:\d+\n(.*:)\n\s*|^\S+:\d+\n", lambda each: f"{each[1]} " if each[1] else "", reason)
        )
        if kind == "pytest.xfail":
            return Outcome.SKIPPED if "[NOTRUN]" in reason else Outcome.KNOWN_GAP, reason
        if self.report.ours:
            with contextlib.suppress(ValueError):
                return Outcome(kind), reason
        # ctest calls a missing executable, or a failed fixture, skipped.
        if (
            outcome is Outcome.SKIPPED
            and self._attribute("status") == "notrun"
            and not re.match("SKIP_|Disabled", reason)
        ):
            return Outcome.NOT_RUN, reason
        return outcome, reason


def _says_failed(attributes: Mapping[str, str]) -> bool:
    counted = any(_number(attributes.get(key, "")) for key in ("failures", "errors"))
    status = _STATUSES.get(attributes.get("status", "").lower())
    return counted or status is Outcome.FAILED or attributes.get("success", "").lower() == "false"


def _number(text: str) -> float:
    with contextlib.suppress(ValueError):
        return value if 0 <= (value := float(text.removesuffix("s").replace(",", "."))) < math.inf else 0.0
    return 0.0


def is_ours(path: Path) -> bool:
    """Whether kernelmatrix wrote this junit file. Only its start is read."""
    if not path.is_file():
        return False
    with contextlib.suppress(OSError), path.open("rb") as file:
        return b'<testsuites name="kernelmatrix">' in file.read(200)
    return False


def read(path: Path, *, asked_for: bool) -> Report | None:
    """Read a junit file. XML of another kind gives None, unless the file was asked for by name."""

    def refuse(why: str) -> KernelmatrixError:
        return KernelmatrixError(Kind.UNREADABLE_RESULT, str(path), why)

    def entity(*_: object) -> None:
        raise refuse("declares an XML entity or a default attribute, which junit never does")

    data = json_files.read_bytes(path, MAX_BYTES)
    if (
        not asked_for and b"<!DOCTYPE" in data[:1000] and b"<testsuite" not in data
    ):  # such as DocBook, with its entities
        return None
    reader = _Reader(Report(hashlib.sha256(data).digest()))
    parser = expat.ParserCreate()
    parser.buffer_text, parser.buffer_size = True, 1 << 20
    parser.StartElementHandler, parser.EndElementHandler = reader.start, reader.end
    parser.CharacterDataHandler = reader.text
    parser.EntityDeclHandler = parser.AttlistDeclHandler = entity
    try:
        parser.Parse(_CONTROLS.sub("", _decoded(data)).lstrip(), True)
    except _NotJunit as root:
        if asked_for:
            raise refuse(f"is not junit: its root is <{clip(str(root), 60)}>") from None
        return None
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise refuse(f"is damaged, or is not XML: {error}") from None
    return reader.report


def _decoded(data: bytes) -> str:
    """Return the document's text. A declaration of UTF-8 is ignored: a shell that redirects may have made it UTF-16."""
    if declared := re.match(rb"\s*<\?xml[^>]*encoding=['\"](?!utf)([\w-]+)", data[:200], re.I):
        return data.decode(declared[1].decode(), "backslashreplace")
    return text_files.decode(data, "backslashreplace")


def as_result(session: str, path: Path, report: Report) -> Result:
    """Make a session of one junit file."""
    times: Counter[str] = Counter()
    tests = []
    for case in report.cases:
        name = "::".join(dict.fromkeys(filter(None, (case.classname, case.name)))) or "unnamed"
        times[name] += 1
        name += f" ({times[name]})" * (times[name] > 1)
        tests.append(
            TestResult(name, "junit", case.outcome, case.reason, "", case.duration, 1, case.detail, case.output)
        )
    findings = list(nothing_ran(session, tests, "it has no test"))
    if report.unexplained:
        findings.append(Finding.of(Kind.FAILED_RUN, session, "counts a failure or an error that is no test's"))
    return Result(
        session=session,
        platform=session,
        evidence="foreign",
        exit_status=status_of(tests, findings),
        finished=True,
        started="",
        findings=tuple(findings),
        tests=tuple(tests),
        paths=(shown(path),),
    )

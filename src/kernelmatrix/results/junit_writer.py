"""junit XML. The session, suite and variant are part of each case's identity, so merging loses none."""

from __future__ import annotations

import functools
import html
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from ..model.findings import Finding
from ..model.results import Outcome, Result, TestResult, suite_label
from ..model.text import clip, first_line, printable

_ELEMENTS = {
    Outcome.FAILED: "failure",
    Outcome.CRASHED: "error",
    Outcome.TIMED_OUT: "error",
    Outcome.NOT_RUN: "error",  # a viewer would show a skip as green
    Outcome.FLAKY: "flakyFailure",
    Outcome.KNOWN_GAP: "skipped",
    Outcome.COMPILED: "skipped",
    Outcome.SKIPPED: "skipped",
    Outcome.UNSUPPORTED: "skipped",
}
# GitLab takes no file over 30 MB, so many failures share this much text.
_EVIDENCE_CHARACTERS = 8_000_000


def render(results: Sequence[Result], findings: Sequence[Finding] = ()) -> Iterator[bytes]:
    texts = sum(bool(test.detail) + bool(test.output) for result in results for test in result.tests)
    room = _EVIDENCE_CHARACTERS // max(texts, 1)
    yield b'<?xml version="1.0" encoding="utf-8"?>\n<testsuites name="kernelmatrix">\n'
    for result in results:
        suites = defaultdict(list)
        for test in result.tests:
            suites[f"{result.name}.{suite_label(test.suite, test.variant)}"].append(test)
        properties = {"platform": result.platform, "target": result.target, "evidence": result.evidence}
        for name, tests in suites.items():
            yield from map(str.encode, _suite(name, tests, properties, room))
        yield from map(str.encode, _findings(result.name, result.findings))
    yield from map(str.encode, _findings("summary", findings))
    yield b"</testsuites>\n"


def _text(text: str) -> str:
    return html.escape(printable(text), quote=False)


def _quoted(text: str) -> str:
    return html.escape(printable(text)).replace("\t", "&#9;").replace("\n", "&#10;")


def _attributes(**values: object) -> str:
    return "".join(f' {name}="{_quoted(str(value))}"' for name, value in values.items())


@functools.lru_cache(maxsize=1024)
def _place(suite: str, path: str) -> str:
    return _attributes(classname=f"{suite}.{path.removesuffix('.py').replace('/', '.')}", file=path)


def _suite(name: str, tests: Sequence[TestResult], properties: Mapping[str, str], room: int) -> Iterator[str]:
    elements = [_ELEMENTS.get(test.outcome) for test in tests]
    totals = _attributes(
        name=name,
        tests=len(tests),
        failures=elements.count("failure"),
        errors=elements.count("error"),
        skipped=elements.count("skipped"),
        time=f"{sum(test.duration for test in tests):.3f}",
    )
    listed = "".join(f"<property{_attributes(name=key, value=value)}/>" for key, value in properties.items())
    yield f"<testsuite{totals}>\n<properties>{listed}</properties>\n"
    for test, element in zip(tests, elements, strict=True):
        yield _case(name, test, element, room)
    yield "</testsuite>\n"


def _case(suite: str, test: TestResult, element: str | None, room: int) -> str:
    path, _, name = test.id.partition("::")
    identity = f'{_place(suite, path)} name="{_quoted(name or path)}" time="{test.duration:.3f}"'
    if element is None:
        return f"<testcase{identity}/>\n"
    verdict = _attributes(type=test.outcome.value, message=first_line(test.reason))
    output = f"<system-out>{_text(clip(test.output, room))}</system-out>" if test.output else ""
    body = _text(clip(test.detail, room) or test.reason)
    return f"<testcase{identity}><{element}{verdict}>{body}</{element}>{output}</testcase>\n"


def _findings(session: str, findings: Sequence[Finding]) -> Iterator[str]:
    """Whatever keeps a run from passing is a case too, or a junit viewer would show it green."""
    blocking = [finding for finding in findings if finding.status]
    if not blocking:
        return
    name = f"{session}.findings"
    yield f"<testsuite{_attributes(name=name, tests=len(blocking), failures=0, errors=len(blocking), skipped=0)}>\n"
    for number, finding in enumerate(blocking, 1):
        identity = _attributes(classname=f"{name}.{finding.kind}", name=f"{finding.subject} ({number})")
        verdict = _attributes(type=finding.kind, message=first_line(finding.message))
        yield f"<testcase{identity}><error{verdict}>{_text(finding.message)}</error></testcase>\n"
    yield "</testsuite>\n"

import json
import random
from xml.etree import ElementTree

import pytest

from kernelmatrix.model import codec
from kernelmatrix.model.events import Finished, Found
from kernelmatrix.model.finding_kinds import Kind
from kernelmatrix.model.findings import Finding
from kernelmatrix.model.ids import Selector, matches
from kernelmatrix.model.results import Outcome, Result, TestResult
from kernelmatrix.model.status import Status
from kernelmatrix.model.text import printable
from kernelmatrix.results import junit_writer
from kernelmatrix.results.journal import NAME, Journal


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("tests", True),
        ("tests/ops/test_a.py", True),
        ("tests/ops/test_a.py::test_x", True),
        ("tests/ops/test_a.py::test_x[bf16-*]", True),
        ("**/test_a.py::*bf16*", True),
        ("tests/*/test_?.py", True),
        ("tests/op", False),
        ("tests/*.py", False),
        ("test_a.py", False),
        ("tests/ops/test_a.py::test_", False),
    ],
)
def test_patterns(pattern, expected):
    assert matches([pattern], "tests/ops/test_a.py::test_x[bf16-8]") == expected


def test_a_selector_covers_what_is_inside_and_touches_what_is_around():
    selector = Selector(["a/b.py::test_x", "c"])
    names = ["a", "a/b.py", "a/b.py::test_x[1]", "a/b.py::test_xy", "c/d.py", "cd"]
    assert [name for name in names if selector.covers(name)] == ["a/b.py::test_x[1]", "c/d.py"]
    assert [name for name in names if not selector.touches(name)] == ["a/b.py::test_xy", "cd"]


def test_the_order_of_exit_statuses():
    order = [Status(number) for number in (2, 1, 3, 4, 0)]
    assert [Status.worst(order[start:][::-1]) for start in range(5)] == order


def test_any_text_survives_the_journal_and_junit(tmp_path):
    chance = random.Random(0)
    pieces = [
        *map(chr, range(0xA0)),
        "\ud800",
        "\udfff",
        "\ufffe",
        "\u2028",
        "é",
        "😀",
        "]]>",
        "\x1b[31m",
        '{"event": ',
    ]
    journal = Journal(tmp_path)
    for _ in range(200):
        text = "".join(chance.choices(pieces, k=20))
        journal.append(Finished("", TestResult(f"a.py::{text}", "s", Outcome.FAILED, text, detail=text)))
        (event,) = journal.read_new_events()
        assert event.test.reason == printable(text) and json.loads(codec.dumps(event.test))["detail"] == printable(text)
        result = Result(session="s", platform="s", started="", tests=(event.test,))
        case = ElementTree.fromstring(b"".join(junit_writer.render([result]))).find(".//testcase")
        assert case.get("name") == case.find("failure").text == printable(text)


def test_a_torn_line_costs_only_its_own_event(tmp_path):
    first, second, third = (Found(Finding(Kind.TO_DO, "note", name, "")) for name in "abc")
    lines = [codec.journal_line(event) for event in (first, second, third)]
    (tmp_path / NAME).write_bytes(lines[0][:30] + lines[1] + lines[2][:30])
    journal = Journal(tmp_path)
    assert list(journal.read_new_events()) == [second]
    with (tmp_path / NAME).open("ab") as file:
        file.write(lines[2][30:])
    assert list(journal.read_new_events()) == [third]

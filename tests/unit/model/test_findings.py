"""The kinds of finding, and the exit status that a finding causes."""

import json

import pytest

from harness import FORMAT_1
from kernelmatrix.model.finding_kinds import Kind
from kernelmatrix.model.findings import Finding
from kernelmatrix.results import store


def test_a_kind_has_the_same_name_in_the_code_and_in_a_result():
    assert [str(kind) for kind in Kind] == [name.lower() for name in Kind.__members__]


@pytest.mark.parametrize(
    ("kind", "severity", "status"),
    [
        (Kind.BAD_CONFIG, None, 2),
        (Kind.BAD_CONFIG, "note", 0),
        (Kind.NO_DEVICE, None, 3),
        (Kind.NEVER_RAN, None, 0),
        (Kind.NEVER_RAN, "error", 1),
        (Kind.MISSING_RESULT, None, 4),
        (Kind.MISSING_RESULT, "error", 4),
        (Kind.UNCHECKED, None, 4),
        (Kind.UNCHECKED, "warning", 0),
    ],
)
def test_the_exit_status_of_a_finding(kind, severity, status):
    assert Finding.of(kind, "subject", "message", severity=severity).status == status


def test_an_error_of_a_kind_from_a_later_release_is_kept_and_fails(tmp_path):
    finding = {"kind": "from_the_future", "severity": "error", "subject": "a", "message": "b"}
    stored = json.loads((FORMAT_1 / "reference_run/result.json").read_text()) | {"findings": [finding]}
    (tmp_path / "result.json").write_text(json.dumps(stored))
    result = store.read(tmp_path)
    store.write(tmp_path, result)
    assert result.status == 1 and json.loads((tmp_path / "result.json").read_text())["findings"] == [finding]
    assert "from_the_future" not in map(str, Kind)

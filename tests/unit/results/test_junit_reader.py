import pytest

from kernelmatrix.model.findings import KernelmatrixError
from kernelmatrix.results import artifacts, junit_reader
from machines import write

GTEST = """<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="4" failures="1" name="AllTests"><testsuite name="Gemm" failures="1">
<testcase name="Fp8" classname="Gemm" status="run" result="completed" time="0.5"/>
<testcase name="Bf16" classname="Gemm" status="run" time="1,5">
<failure message="gemm.cpp:7&#x0A;Expected equality of these values:&#x0A;  a"><![CDATA[é \x1b[31mred]]>
</failure></testcase>
<testcase name="Big" classname="Gemm" status="run" result="skipped">
<skipped message="gemm.cpp:9&#x0A;no GPU"/></testcase>
<testcase name="DISABLED_Old" classname="Gemm" status="notrun" result="suppressed"/>
</testsuite></testsuites>"""
CTEST = """<testsuite name="Linux-c++">
<testcase name="a" classname="a" status="run"><system-out>fine</system-out></testcase>
<testcase name="b" classname="b" status="notrun"><skipped message="SKIP_RETURN_CODE=77"/></testcase>
<testcase name="c" classname="c" status="notrun"><skipped message="Unable to find executable"/></testcase>
<testcase name="d" classname="d" status="disabled"/>
</testsuite>"""


def read(path):
    (result,) = artifacts.gather([path], named=True).results
    return result


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_gtest_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "gtest.xml").write_bytes(f"\n{GTEST}".replace("\n", "\r\n").encode(encoding))
    result = read(tmp_path)
    assert (result.session, result.exit_status) == ("gtest", 1)
    assert [(each.id, each.outcome, each.reason, each.duration, each.detail) for each in result.tests] == [
        ("Gemm::Fp8", "passed", "", 0.5, ""),
        ("Gemm::Bf16", "failed", "Expected equality of these values: a", 1.5, "é red"),
        ("Gemm::Big", "skipped", "no GPU", 0, ""),
        ("Gemm::DISABLED_Old", "skipped", "disabled", 0, ""),
    ]


def test_what_ctest_could_not_start_is_no_skip(tmp_path):
    result = read(write(tmp_path / "ctest.xml", CTEST))
    assert [each.outcome for each in result.tests] == ["passed", "skipped", "not_run", "skipped"]
    assert result.exit_status == 4


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("<testsuites/>", 4),
        ('<testsuite><testcase name="a"/><testcase time="0"/></testsuite>', 4),
        ('<testsuite errors="1"><testcase name="a"/></testsuite>', 1),
        ('<testsuites><testsuite errors="1"/><testcase name="a"><flakyFailure/></testcase></testsuites>', 1),
        ('<testsuites><testsuite status="failed"/><testcase name="a"/></testsuites>', 1),
        ('<testsuite><testcase name="a" success="False"/></testsuite>', 1),
        ('<testsuite><testcase name="a"><testcase name="b" status="failed"/></testcase></testsuite>', 1),
    ],
)
def test_a_file_with_no_failing_case_need_not_pass(tmp_path, text, status):
    assert read(write(tmp_path / "a.xml", text)).exit_status == status


@pytest.mark.parametrize(
    ("inside", "outcome", "reason"),
    [
        ('<testcase name="a" file="a.cc" line="2"/>', "not_run", "it was only listed"),
        ('<testcase name="a" file="a.cc" line="2" time="0"/>', "passed", ""),
        ('<testcase name=""><failure message="a.cc:1&#10;teardown failed"/></testcase>', "failed", "teardown failed"),
        ('<error message="beforeAll failed"/>', "failed", "beforeAll failed"),
        ("<failure>no device</failure>", "failed", "no device"),
        ('<testcase name="a"><flakyError message="boom"/></testcase>', "flaky", "boom"),
        ('<testcase name="a"><rerunError message="boom"/></testcase>', "failed", "boom"),
        ('<testcase name="a" status="error"/>', "failed", "its status is error"),
        ('<testcase name="a" status="FAILED"><skipped/></testcase>', "failed", "its status is FAILED"),
        ('<testcase name="a" status="run" result="failure"/>', "failed", "its status is failure"),
        ('<testcase name="a" status="PASSED"/>', "passed", ""),
        ('<testcase name="a" status="blocked"/>', "not_run", "its status, 'blocked', does not say that it passed"),
    ],
)
def test_the_many_ways_to_say_how_a_case_ended(tmp_path, inside, outcome, reason):
    (test,) = read(write(tmp_path / "a.xml", f'<testsuite name="T">{inside}</testsuite>')).tests
    assert (test.outcome, test.reason) == (outcome, reason)


def test_files_are_told_apart_by_path_and_a_copy_counts_once(tmp_path):
    for path, text in {
        "amd/out.xml": GTEST,
        "nvidia/out.xml": CTEST,
        "z/copy.xml": CTEST,
        "coverage.xml": "<coverage/>",
    }.items():
        write(tmp_path / path, text)
    found = artifacts.gather([tmp_path], named=True)
    assert [each.session for each in found.results] == ["amd/out", "nvidia/out"] and not found.unreadable


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (GTEST[:200], "is damaged"),
        ("", "is damaged"),
        ("<html/>", "is not junit"),
        ('<!DOCTYPE t [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;&a;">]><testsuite name="&b;"/>', "declares an XML entity"),
        ('<!DOCTYPE testsuite [<!ATTLIST testcase name CDATA "long">]><testsuite/>', "default attribute"),
        ("<testsuite>" * 1000, "nested more than"),
        ('<?xml version="1.0" encoding="nothing"?><testsuite/>', "is damaged"),
    ],
    ids=["truncated", "empty", "html", "bomb", "defaults", "deep", "encoding"],
)
def test_a_bad_file_is_refused_by_name(tmp_path, text, said):
    with pytest.raises(KernelmatrixError, match=f"bad.xml: .*{said}"):
        junit_reader.read(write(tmp_path / "bad.xml", text), asked_for=True)


def test_a_file_past_the_limit_is_not_read(tmp_path):
    with (tmp_path / "big.xml").open("wb") as file:
        file.truncate(junit_reader.MAX_BYTES + 1)
    assert "over the limit" in artifacts.gather([tmp_path], named=True).unreadable[0].message

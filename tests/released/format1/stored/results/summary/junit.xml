<?xml version="1.0" encoding="utf-8"?>
<testsuites name="kernelmatrix">
<testsuite name="cpu.main[plain]" tests="13" failures="0" errors="0" skipped="6" time="0.206">
<properties><property name="platform" value="cpu"/><property name="target" value="cpu"/><property name="evidence" value="native"/></properties>
<testcase classname="cpu.main[plain].tests.test_excluded" file="tests/test_excluded.py" name="tests/test_excluded.py" time="0.000"><skipped type="unsupported" message="excluded: assumes 64 lanes">excluded: assumes 64 lanes</skipped></testcase>
<testcase classname="cpu.main[plain].tests.test_it" file="tests/test_it.py" name="test_the_target" time="0.006"/>
<testcase classname="cpu.main[plain].tests.test_it" file="tests/test_it.py" name="test_a_need_that_is_unmet" time="0.003"><skipped type="unsupported" message="needs amd, and this is cpu">needs amd, and this is cpu</skipped></testcase>
<testcase classname="cpu.main[plain].tests.test_it" file="tests/test_it.py" name="test_total[tiled]" time="0.002"><skipped type="unsupported" message="needs pallas, which cpu cannot run">needs pallas, which cpu cannot run</skipped></testcase>
<testcase classname="cpu.main[plain].tests.test_it" file="tests/test_it.py" name="test_that_can_hang" time="0.002"/>
<testcase classname="cpu.main[plain].tests.test_it" file="tests/test_it.py" name="test_total[builtin]" time="0.068"/>
<testcase classname="cpu.main[plain].tests.test_it" file="tests/test_it.py" name="test_total[loop]" time="0.082"/>
<testcase classname="cpu.main[plain].tests.test_it" file="tests/test_it.py" name="test_the_environment" time="0.002"/>
<testcase classname="cpu.main[plain].tests.test_it" file="tests/test_it.py" name="test_a_marked_gap" time="0.031"><skipped type="known_gap" message="rounds wrongly">@pytest.mark.known_gap("cpu", reason="rounds wrongly", error=AssertionError, outcome="failed", strict=True)
    def test_a_marked_gap():
&gt;       assert round(0.5) == 1
E       assert 0 == 1
E        +  where 0 = round(0.5)

tests/test_it.py:29: AssertionError</skipped></testcase>
<testcase classname="cpu.main[plain].tests.test_it" file="tests/test_it.py" name="test_a_configured_gap" time="0.004"><skipped type="known_gap" message="has no such kernel">def test_a_configured_gap():
&gt;       raise NotImplementedError
E       NotImplementedError

tests/test_it.py:33: NotImplementedError</skipped></testcase>
<testcase classname="cpu.main[plain].tests.test_it" file="tests/test_it.py" name="test_tolerances" time="0.002"/>
<testcase classname="cpu.main[plain].tests.test_it" file="tests/test_it.py" name="test_a_skip" time="0.002"><skipped type="skipped" message="Skipped">Skipped</skipped></testcase>
<testcase classname="cpu.main[plain].tests.test_it" file="tests/test_it.py" name="test_a_need_that_is_met" time="0.002"/>
</testsuite>
<testsuite name="cpu.main[other]" tests="2" failures="0" errors="0" skipped="1" time="0.002">
<properties><property name="platform" value="cpu"/><property name="target" value="cpu"/><property name="evidence" value="native"/></properties>
<testcase classname="cpu.main[other].tests.test_excluded" file="tests/test_excluded.py" name="tests/test_excluded.py" time="0.000"><skipped type="unsupported" message="excluded: assumes 64 lanes">excluded: assumes 64 lanes</skipped></testcase>
<testcase classname="cpu.main[other].tests.test_it" file="tests/test_it.py" name="test_the_environment" time="0.002"/>
</testsuite>
<testsuite name="cpu.scripts" tests="2" failures="0" errors="0" skipped="1" time="0.362">
<properties><property name="platform" value="cpu"/><property name="target" value="cpu"/><property name="evidence" value="native"/></properties>
<testcase classname="cpu.scripts.bench.copy_speed" file="bench/copy_speed.py" name="bench/copy_speed.py" time="0.165"/>
<testcase classname="cpu.scripts.bench.skips" file="bench/skips.py" name="bench/skips.py" time="0.197"><skipped type="skipped" message="exit status 77">exit status 77</skipped></testcase>
</testsuite>
</testsuites>

<?xml version="1.0" encoding="utf-8"?>
<testsuites name="kernelmatrix">
<testsuite name="cpu.main[plain]" tests="7" failures="0" errors="0" skipped="3" time="0.163">
<properties><property name="platform" value="cpu"/><property name="target" value="cpu"/><property name="evidence" value="native"/></properties>
<testcase classname="cpu.main[plain].tests.test_excluded" file="tests/test_excluded.py" name="tests/test_excluded.py" time="0.000"><skipped type="unsupported" message="excluded: assumes 64 lanes">excluded: assumes 64 lanes</skipped></testcase>
<testcase classname="cpu.main[plain].tests.test_it" file="tests/test_it.py" name="test_the_target" time="0.006"/>
<testcase classname="cpu.main[plain].tests.test_it" file="tests/test_it.py" name="test_a_need_that_is_unmet" time="0.003"><skipped type="unsupported" message="needs amd, and this is cpu">needs amd, and this is cpu</skipped></testcase>
<testcase classname="cpu.main[plain].tests.test_it" file="tests/test_it.py" name="test_total[tiled]" time="0.002"><skipped type="unsupported" message="needs pallas, which cpu cannot run">needs pallas, which cpu cannot run</skipped></testcase>
<testcase classname="cpu.main[plain].tests.test_it" file="tests/test_it.py" name="test_that_can_hang" time="0.002"/>
<testcase classname="cpu.main[plain].tests.test_it" file="tests/test_it.py" name="test_total[builtin]" time="0.068"/>
<testcase classname="cpu.main[plain].tests.test_it" file="tests/test_it.py" name="test_total[loop]" time="0.082"/>
</testsuite>
<testsuite name="cpu.main[other]" tests="1" failures="0" errors="0" skipped="1" time="0.000">
<properties><property name="platform" value="cpu"/><property name="target" value="cpu"/><property name="evidence" value="native"/></properties>
<testcase classname="cpu.main[other].tests.test_excluded" file="tests/test_excluded.py" name="tests/test_excluded.py" time="0.000"><skipped type="unsupported" message="excluded: assumes 64 lanes">excluded: assumes 64 lanes</skipped></testcase>
</testsuite>
<testsuite name="cpu.scripts" tests="1" failures="0" errors="0" skipped="0" time="0.165">
<properties><property name="platform" value="cpu"/><property name="target" value="cpu"/><property name="evidence" value="native"/></properties>
<testcase classname="cpu.scripts.bench.copy_speed" file="bench/copy_speed.py" name="bench/copy_speed.py" time="0.165"/>
</testsuite>
</testsuites>

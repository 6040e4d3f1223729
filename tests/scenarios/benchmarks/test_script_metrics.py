"""Figures from scripts: incident C, and the other ways in which a number gets the wrong name."""

import json

import pytest

from harness import CPU

SIX = (5617, 2982, 1852, 1608, 1768, 1660)
VARIANTS = ["base", "add", "quant", "add_quant", "smooth", "add_smooth"]
BANDWIDTH = r"pattern = 'Bandwidth: (?P<value>\S+) (?P<unit>GB/s)'"


def printing(*values):
    return "".join(f"print('Kernel avg time: 0.2 ms\\nBandwidth: {value} GB/s')\n" for value in values)


def suite(*entries):
    return f"[suites.bench]\nscripts = 'bench/*.py'\nmetrics = [{', '.join(f'{{ {each} }}' for each in entries)}]\n"


def test_six_lines_give_a_refusal_or_six_labelled_records(project):
    project.write("bench/layernorm.py", printing(*SIX))
    project.configure(suite(BANDWIDTH))
    run = project.run()
    assert run.status == 1 and run.benchmarks == [] and run.counts == {"passed": 1}
    assert all(str(value) in run.finding("ambiguous_metric")["message"] and str(value) in run.output for value in SIX)

    project.configure(suite(f"{BANDWIDTH}, variants = {VARIANTS}"))
    run = project.run()
    assert run.status == 0
    assert [(each["op"], each["variant"], each["value"], each["unit"]) for each in run.benchmarks] == [
        ("layernorm", name, value / 1000, "TB/s") for name, value in zip(VARIANTS, SIX, strict=True)
    ]

    project.write("bench/layernorm.py", printing(*SIX, 1500))
    run = project.run()
    assert "names 6 variants, and its pattern has 7 matches" in run.finding("ambiguous_metric")["message"]
    assert run.status == 1 and run.benchmarks == []


def test_a_declared_ratio_catches_a_baseline_that_was_always_wrong(project):
    floors = """
        [[tool.kernelmatrix.floors]]
        op = "layernorm"
        metric = "bandwidth"
        at-least = 0.8
        of = { op = "rmsnorm" }
        reason = "both move the same bytes"
        [[tool.kernelmatrix.floors]]
        op = "rmsnorm"
        at-least = "5000 GB/s"
        reason = "it streams"
    """
    project.configure(suite(BANDWIDTH), rest=floors)
    project.write("bench/rmsnorm.py", printing(5800))
    project.write("bench/layernorm.py", printing(1690))
    run = project.run()
    said = "its bandwidth is 0.29 of rmsnorm's, and should be at least 0.8: both move the same bytes"
    assert run.status == project.summary().status == 1 and run.finding("broken_floor")["message"] == said
    assert project.run("--", "bench/layernorm.py").status == 0

    project.write("bench/layernorm.py", printing(5617))
    assert project.run().status == 0
    project.write("bench/rmsnorm.py", "raise SystemExit(77)")
    assert project.run().status == 0
    project.write("bench/rmsnorm.py", printing(5800))
    (project.root / "bench/rmsnorm.py").rename(project.root / "bench/renamed.py")
    assert project.run().kinds == ["missing_metric"] * 2


def test_its_history_gives_the_commit_and_says_that_the_siblings_were_flat(project):
    project.configure(suite(BANDWIDTH))
    project.write(".gitignore", "benchmark-history\n")
    commits = []
    for number, layernorm in enumerate((5617, 5590, 5640, 1660, 1690)):
        for name, value in (("layernorm", layernorm), ("softmax", 5800 + number), ("rmsnorm", 5790 - number)):
            project.write(f"bench/{name}.py", printing(value))
        commits.append(project.commit())
    for commit in (commits[-1], *commits[:-1]):  # the older ones are measured afterwards
        project.git("checkout", "--quiet", commit)
        project.run()
        assert project.command("history", "add").status == 0
    stored = sorted(project.root.glob("benchmark-history/*/*"))
    assert (
        project.command("history", "add").status == 0 and sorted(project.root.glob("benchmark-history/*/*")) == stored
    )
    assert len(stored) == 5 and all(json.loads(path.read_text())["format"] == 1 for path in stored)

    history = project.command("history", "--json")
    (step,) = history.json["steps"]
    assert (step["op"], step["commit"], step["previous_commit"]) == ("layernorm", commits[3], commits[2])
    assert step["siblings_flat"] == ["rmsnorm", "softmax"] and step["siblings_moved"] == [] and history.status == 0
    assert commits[3][:10] in history.output and "2 siblings stayed flat" in history.output

    stored[0].write_text("<<<<<<< HEAD")
    assert project.command("history").status == 4


def test_adding_nothing_to_the_history_is_an_error(project):
    project.tests("def test_it(): pass")
    assert project.command("history", "add").status == 4
    project.run("-n", "0")
    added = project.command("history", "add")
    assert added.status == 4 and "error[missing_result]" in added.output
    assert not (project.root / "benchmark-history").exists()


def test_only_a_script_that_passed_owes_a_figure_or_gives_one(project):
    project.configure(suite(BANDWIDTH))
    project.write("bench/silent.py", "print('Bandwidth is now called something else')")
    project.write("bench/skipped.py", printing(1) + "raise SystemExit(77)")
    project.write("bench/failed.py", printing(2) + "raise SystemExit(1)")
    project.write("bench/zero.py", printing(0))
    project.write("bench/nan.py", printing("nan"))
    run = project.run()
    assert run.benchmarks == [] and run.kinds == ["impossible_figure", "impossible_figure", "missing_metric"]
    assert run.finding("missing_metric")["subject"] == "bench/silent.py"


def test_an_entry_may_be_for_some_scripts_but_not_for_none(project):
    project.configure(suite(BANDWIDTH, r"pattern = 'TFLOPS=(?P<value>\S+)', unit = 'TFLOPS'"))
    project.write("bench/norm.py", printing(1))
    assert project.run().finding("missing_metric")["subject"] == "suites.bench.metrics[1]"
    project.write("bench/gemm.py", "print('TFLOPS=3')")
    run = project.run()
    assert run.status == 0 and {each["op"] for each in run.benchmarks} == {"norm", "gemm"}


def test_scripts_with_metrics_have_the_device_to_themselves_and_a_peak(project, machine):
    machine.nvidia_smi("0, GPU-1, NVIDIA H200, 143771, 580, 9.0\n1, GPU-2, NVIDIA H200, 143771, 580, 9.0")
    project.configure(suite(BANDWIDTH), '[platforms.gpu]\ntarget = "sm_90"\nworkers-per-device = 4\n')
    for name, value in (("half", 2400), ("absurd", 2_400_000)):
        project.tests(f"note('in'); time.sleep(0.2); note('out')\n{printing(value)}", f"bench/{name}.py")
    run = project.run(platform="gpu")
    assert project.notes == ["in", "out"] * 2
    assert [(each["device"], each["peak_share"]) for each in run.benchmarks] == [("NVIDIA H200", 0.5)]
    assert "500.0 times the peak" in run.finding("impossible_figure")["message"]


def test_pytest_benchmarks_own_file_is_read_only_if_this_run_wrote_it(project):
    project.configure(suite("format = 'pytest-benchmark', file = 'out/*.json'"))
    project.tests(
        """
        @pytest.mark.parametrize("size", [8])
        def test_sort(benchmark, size): benchmark(sorted, range(size))
        if __name__ == "__main__" and not os.path.exists("out"):
            os.mkdir("out")
            pytest.main([__file__, "--benchmark-json=out/it.json", "--benchmark-max-time=0.01"])
        """,
        "bench/sorting.py",
    )
    (figure,) = project.run().benchmarks
    theirs = json.loads((project.root / "out/it.json").read_text())["benchmarks"][0]["stats"]
    assert (figure["op"], figure["params"], figure["count"]) == ("sort", {"size": 8}, theirs["rounds"])
    assert figure["value"] == pytest.approx(theirs["median"] * 1e6)
    again = project.run()
    assert again.benchmarks == [] and "a new out/*.json" in again.finding("missing_metric")["message"]


def test_an_emulated_session_reads_no_timing(project):
    project.configure(suite(BANDWIDTH), CPU + '[platforms.gpu]\ntarget = "sm_90"\nemulate = "cpu"\n')
    project.write("bench/norm.py", printing(1))
    run = project.emulate()
    assert run.status == 0 and run.benchmarks == []

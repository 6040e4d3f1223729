"""Each reader gives the same for a file however it was saved, and for a damaged one a refusal and never a crash."""

import json
import random

import pytest

from harness import CPU, FORMAT_1, SUITE, table
from kernelmatrix.benchmarks import reading
from kernelmatrix.config import load
from kernelmatrix.envs import pin_files
from kernelmatrix.model.findings import KernelmatrixError
from kernelmatrix.model.results import Result
from kernelmatrix.results import junit_reader
from kernelmatrix.shards import durations
from kernelmatrix.system import json_files
from kernelmatrix.system.text_files import append_text, read_text, rewrite_text

METRICS = """
[suites.bench]
scripts = "pyproject.toml"
metrics = [{ format = "csv" }, { format = "markdown" },
           { format = "pytest-benchmark" }, { format = "google-benchmark" }]
"""
PYTEST_BENCHMARK = {"benchmarks": [{"name": "test_a[1]", "params": {"n": 1}, "stats": {"median": 0.5, "data": [0.5]}}]}
GOOGLE_BENCHMARK = {"benchmarks": [{"name": "Gemm/8", "run_type": "iteration", "real_time": 2.5, "time_unit": "us"}]}


def figures(index):
    def read(path):
        metric = load(path.parent).suites["bench"].metrics[index]
        return reading.read(metric, read_text(path), "bench.py")

    return read


READERS = {
    "pyproject.toml": (table(f"# é\n{CPU}{SUITE}{METRICS}"), lambda path: load(path.parent)),
    "pins.txt": (
        "# é\nTorch==2.13.0 ; os_name == 'posix'\nsix==1.0 --hash=sha256:aa\nup @ git+https://host/up@v1\n",
        lambda path: [(each.name, str(each)) for each in pin_files.parse(pin_files.read_lines([path]))],
    ),
    "junit.xml": (
        '<?xml version="1.0" encoding="utf-8"?>\n<testsuite>\n<testcase name="é" time="1"/>\n</testsuite>\n',
        lambda path: junit_reader.read(path, asked_for=True).cases,
    ),
    "figures.csv": ("M,dtype,triton (ms),TFLOPS\n16,é,0.5,12\n32,f32,1.5,24\n", figures(0)),
    "figures.md": ("| M | triton (ms) |\n|---|---|\n| 16 | 0.5 |\n| 32 | 1.5 |\n", figures(1)),
    "pytest.json": (json.dumps(PYTEST_BENCHMARK, indent=1), figures(2)),
    "google.json": (json.dumps(GOOGLE_BENCHMARK, indent=1), figures(3)),
    "result.json": (
        (FORMAT_1 / "reference_run/result.json").read_text(),
        lambda path: json_files.read_json(path, Result),
    ),
    "durations.json": ('{"format": 1,\n"sessions": {"cpu": {"é": 1}}}\n', durations.read_durations),
}


@pytest.fixture(params=READERS)
def reader(request, resolve, tmp_path):
    resolve(CPU + METRICS)
    text, read = READERS[request.param]

    def save_and_read(data):
        (tmp_path / request.param).write_bytes(data)
        return read(tmp_path / request.param)

    return request.param, text, save_and_read


def test_however_it_was_saved(reader):
    name, text, read = reader
    clean, chance = read(text.encode()), random.Random(0)
    assert clean
    for _ in range(40):
        saved = text
        if name.endswith(".csv") and (separator := chance.choice(",;\t")) != ",":
            saved = text.replace(",", separator).replace(".", "," if separator == ";" else ".")
        gaps = [""] if name.endswith(".md") else ["", "", "\n"]  # a blank line ends a table
        lines = [line + chance.choice(["", " "]) + chance.choice(gaps) for line in saved.splitlines()]
        saved = "\n" * chance.randint(0, 2) + "\n".join(lines) + "\n" * chance.randint(0, 2)
        saved = saved.replace("\n", chance.choice(["\n", "\r\n", "\r"]))
        assert read(saved.encode(chance.choice(["utf-8", "utf-8-sig", "utf-16", "utf-32"]))) == clean


def test_damage_is_refused_with_a_cause_or_does_not_matter(reader):
    _, text, read = reader
    chance, refusals = random.Random(0), []
    for _ in range(150):
        data, at = text.encode(), chance.randrange(len(text))
        insert = chance.choice([b"", b"\0", b"\xff", b'"', b"-", b"1e999", b"[", b"<", b"\n", b",", b"null", b"|"])
        try:
            read(data[:at] + insert + data[at + chance.choice([0, 1, 5, 10**6]) :])
        except KernelmatrixError as refusal:
            refusals.append(refusal.finding)
    assert refusals and all(each.subject and each.message for each in refusals)


@pytest.mark.parametrize("mark", ["", "\ufeff"], ids=["plain", "marked"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_an_edited_file_keeps_its_encoding_and_line_endings(tmp_path, mark, encoding):
    path = tmp_path / "pins.txt"
    path.write_bytes(f"{mark}# é\r\n".encode(encoding))
    append_text(path, "six==1\n")
    assert path.read_bytes() == f"{mark}# é\r\nsix==1\r\n".encode(encoding)
    rewrite_text(path, "six==2\n")
    assert path.read_bytes() == f"{mark}six==2\r\n".encode(encoding)

"""index.html, in Chromium."""

import dataclasses
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from kernelmatrix.compare import history_store
from kernelmatrix.model.finding_kinds import Kind
from kernelmatrix.model.findings import Finding
from kernelmatrix.model.results import Benchmark, Device, Outcome, Relaxation, Result, Source, TestResult, status_of
from kernelmatrix.results import store

HOSTILE = "</script><img src=x onerror=\"document.title='owned'\"><!--'"


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def show(project, browser):
    """Opens the summary, and afterwards checks that it asked for nothing and raised nothing."""
    project.tests("")
    page, complaints = browser.new_page(offline=True), []
    page.on("pageerror", complaints.append)
    page.on("console", lambda message: complaints.append(message.text))
    page.on("request", lambda request: request.url.endswith("index.html") or complaints.append(request.url))

    def show(*args):
        page.goto((project.summary(*args).folder / "index.html").as_uri())
        return page

    yield show
    page.close()
    assert complaints == []


def save(project, session, outcomes, folder="results", **fields):
    tests = tuple(
        TestResult(
            name, "main", Outcome(outcome), *reason, detail="E  " + "".join(reason) if outcome == "failed" else ""
        )
        for name, (outcome, *reason) in outcomes.items()
    )
    usual = {"started": "2026-01-02", "python": "3.12.1", "command": ("nox", "-s", session, "--"), "finished": True}
    result = Result(session=session, platform=session, tests=tests, exit_status=status_of(tests, ()), **usual | fields)
    (project.root / folder / session).mkdir(parents=True)
    store.write(project.root / folder / session, result)
    return result


def figure(op, value, metric="time", method="device events", impl="triton"):
    labels = {"op": op, "variant": "", "impl": impl, "params": {}}
    return Benchmark.from_samples([value], **labels, metric=metric, unit="us", method=method, test="t")


def listed(page):
    return page.locator("#rows .test").all_inner_texts()


def test_the_table_by_keyboard_alone(project, show):
    same = {"a.py::same": ("passed",), "a.py::idle": ("skipped", "needs 8 GPUs")}
    save(project, "cpu", {**same, "a.py::broken": ("passed",), "gpu.py": ("skipped", "no GPU")})
    save(project, "gpu", {**same, "a.py::broken": ("failed", "too far off"), "gpu.py::kernel": ("passed",)})
    page = show()
    assert "Failed" in page.inner_text("h1") and listed(page)[0] == "a.py::broken" and len(listed(page)) == 4
    page.keyboard.press("/")
    page.keyboard.type("8 gpus")
    assert listed(page) == ["a.py::idle"]
    page.keyboard.press("Escape")
    for key in ("Tab", "Tab", "Tab", "Tab", "Space"):
        page.keyboard.press(key)
    assert listed(page) == ["a.py::broken", "gpu.py::kernel"]
    for key in ("Space", "Tab", "Space"):
        page.keyboard.press(key)
    assert listed(page) == ["a.py::idle"]
    for key in ("Space", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#rows .more")).to_contain_text("nox -s gpu -- --suite main a.py::broken")
    expect(page.locator("#rows .more")).to_contain_text("E  too far off")


def test_everyones_text_stays_text(project, show):
    save(
        project,
        "cpu",
        {HOSTILE: ("failed", HOSTILE), "gap": ("known_gap", HOSTILE)},
        target=HOSTILE,
        devices=(Device(*[HOSTILE] * 5),),
        versions={HOSTILE: HOSTILE},
        source=Source(HOSTILE),
        findings=(Finding(Kind(HOSTILE), "error", HOSTILE, f"{HOSTILE}\n{HOSTILE}"),),
        relaxations=(Relaxation(HOSTILE, HOSTILE, {HOSTILE: 1}, HOSTILE),),
        benchmarks=(figure(HOSTILE, 1, HOSTILE, impl=HOSTILE), figure(HOSTILE, 1, "spills", "compiler")),
    )
    page = show()
    page.click("#rows .test")
    assert listed(page)[0] == HOSTILE and page.locator("img").count() == 0 and page.locator("script").count() == 2
    for section in ("failures", "findings", "declared", "benchmarks", "resources", "pins"):
        assert HOSTILE in page.text_content(f"#{section}")


def test_figures_come_with_their_baseline_history_and_limits(project, show):
    old = save(project, "gpu", {"t": ("passed",)}, "main", benchmarks=(figure("softmax", 10),), started="2026-01-01")
    for day in range(1, 4):
        history_store.add(project.root / "benchmark-history", dataclasses.replace(old, started=f"2025-12-0{day}"))
    figures = (figure("softmax", 20), figure("gemm", 32 * 1024, "shared_memory", "compiler"))
    save(project, "gpu", {"t": ("passed",)}, benchmarks=figures, target="gfx942", versions={"triton": "3.6.0"})
    save(project, "cpu", {"t": ("passed",)}, versions={"triton": "3.7.1"}, pins={"triton": "==3.7.1"})
    page = show("--baseline", "main")
    expect(page.locator("#benchmarks .figure")).to_contain_text("regressed +100% from 10 us")
    assert page.get_attribute("#benchmarks line", "x1") == "50.0%"
    expect(page.get_by_role("img", name="4 runs, from 10 us to 20 us")).to_be_visible()
    expect(page.get_by_role("img", name="50.0% of the limit")).to_be_visible()
    expect(page.locator("#pins tr", has_text="triton")).to_have_text("triton differs 3.7.1 3.6.0 unpinned")


def test_a_hundred_thousand_tests_put_only_a_page_of_them_in_the_document(project, show):
    save(project, "cpu", {f"a.py::test[{number}]": ("passed",) for number in range(100_000)})
    page = show()
    page.click("#next")
    assert page.inner_text("#count") == "26 to 50 of 100,000" and page.locator("*").count() < 1000
    page.fill("[name=words]", "[99999]")
    assert listed(page) == ["a.py::test[99999]"]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_has_contrast_and_a_phone_needs_no_sideways_scroll(project, show, scheme):
    save(project, "cpu", {each.value: (each.value, "why " * 50) for each in Outcome})
    page = show()
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": 375, "height": 700})
    least = page.evaluate(
        """() => {
            const light = (colour) => colour.match(/\\d+/g).slice(0, 3)
                .map((each) => ((each / 255 + 0.055) / 1.055) ** 2.4)
                .reduce((sum, each, index) => sum + each * [0.2126, 0.7152, 0.0722][index], 0.05);
            const behind = (node) => getComputedStyle(node).backgroundColor.startsWith("rgba")
                ? behind(node.parentElement) : getComputedStyle(node).backgroundColor;
            return Math.min(...[...document.querySelectorAll("body :is(span, a, th, small, pre)")].map(
                (node) => Math.exp(Math.abs(Math.log(light(getComputedStyle(node).color) / light(behind(node)))))));
        }"""
    )
    assert least >= 4.5 and page.evaluate("document.documentElement.scrollWidth") <= 375

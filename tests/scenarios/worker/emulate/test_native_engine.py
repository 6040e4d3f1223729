"""The native engine in whole runs: its checks, the choice of engine, and its agreement with the interpreter."""

import pytest

from harness import CPU, SUITE
from random_kernels import random_kernel

GPU = '[platforms.gpu]\ntarget = "sm_90"\nemulate = "cpu"\n'
PRELUDE = """
    import torch, triton, triton.language as tl

    def zeros(*shape, dtype=torch.float32):
        return torch.zeros(*shape, dtype=dtype, device="cuda")
"""


@pytest.fixture
def project(real_project):
    real_project.configure(platforms=CPU + GPU)
    return real_project


def line_of(path, text):
    (number,) = (number for number, line in enumerate(path.read_text().split("\n"), 1) if text in line)
    return f"tests/{path.name}:{number}"


FAULTS = r"""
    @triton.jit
    def copy(source, target, shift):
        lanes = tl.program_id(1) * 4 + tl.arange(0, 4)
        tl.store(target + lanes, tl.load(source + lanes + shift))  # strays

    def test_into_another_argument():
        a, b = zeros(8), zeros(8)
        copy[(1, 2)](a, b, (b.data_ptr() - a.data_ptr()) // 4)

    def test_past_the_end(): copy[(1, 2)](zeros(8), zeros(8), 2)
    def test_an_empty_tensor(): copy[(1,)](zeros(0), zeros(8), 0)

    @triton.jit
    def wraps(x, start):
        tl.store(x - start.to(tl.int64) + (start + tl.arange(0, 8)), 1)

    def test_offsets_that_overflow(): wraps[(1,)](zeros(8), 2**31 - 4)
    def test_passed_offsets_that_do_not(): wraps[(1,)](zeros(8), 2**31 - 8)

    @triton.jit
    def from_a_table(table, USED: tl.constexpr):
        value = tl.load(tl.load(table).to(tl.pointer_type(tl.int64)))
        if USED: tl.store(table, value)

    def test_a_null_pointer(): from_a_table[(1,)](zeros(1, dtype=torch.int64), True)
    def test_passed_a_load_that_is_not_used(): from_a_table[(1,)](zeros(1, dtype=torch.int64), False)
    def test_a_wild_pointer(): from_a_table[(1,)](zeros(1, dtype=torch.int64) + (1 << 45), True)

    @triton.jit(debug=True)
    def talks(x):
        tl.device_print('"); abort(); // %n loc(%0) {', tl.load(x + tl.arange(0, 2)))
        tl.device_assert(tl.program_id(0) == 0, 'only "one" %s */')

    def test_an_assertion(): talks[(2,)](zeros(2) + 1.5)

    @triton.jit
    def waits(flag):
        while tl.load(flag, volatile=True) == 0: pass

    def test_a_deadlock(): waits[(3,)](zeros(1))

    @triton.jit
    def endless(x):
        while tl.load(x) >= 0: tl.store(x, tl.load(x) + 1)

    def test_an_endless_loop(): endless[(1,)](zeros(1))

    @triton.jit
    def unknown(x): tl.store(x, tl.extra.libdevice.erfcinv(tl.load(x)))

    def test_an_unknown_function(): unknown[(1,)](zeros(1))

    def test_memory_that_was_never_written():
        copy[(1,)](zeros(4), target := torch.empty_like(zeros(8)), 0)
        assert target.sum().item() == 0

    def test_passed_poison_of_each_type():
        for dtype in (torch.bfloat16, torch.float8_e4m3fn, torch.float8_e4m3fnuz, torch.float64):
            assert zeros(1).new_empty(8, dtype=dtype).float().isnan().all()
        assert torch.empty(2, dtype=torch.int32, device="cuda").tolist() == [0x7F7F7F7F] * 2

    @triton.jit
    def mark_pages(pool, first, WIDE: tl.constexpr):
        page = first + tl.program_id(0)
        if WIDE: page = page.to(tl.int64)
        tl.store(pool + page * 4096, 1)

    def huge(make): return make(20 << 20, 4096, dtype=torch.uint8, device="cuda")  # 80 GiB

    def test_an_overflow_in_a_huge_tensor(): mark_pages[(2,)](huge(torch.empty), 2**19 - 1, False)
    def test_torch_fills_a_huge_tensor(): huge(torch.empty)[1 << 20:].fill_(1)
    def test_a_kernel_fills_a_huge_tensor(): mark_pages[(1 << 20,)](huge(torch.zeros), 0, True)

    def test_resizing_a_huge_tensor(): (pool := huge(torch.empty)).untyped_storage().resize_(0)

    def test_passed_sparse_use_of_huge_tensors():
        pool, cleared = huge(torch.empty).to("cuda"), huge(torch.zeros)
        mark_pages[(2,)](pool.view(-1), len(pool) - 2, True)
        cleared[torch.tensor([5, -1])] = pool[-2:]
        assert pool.is_cuda and pool[-3:, :2].tolist() == [[0x7F, 0x7F], [1, 0x7F], [1, 0x7F]]
        assert cleared[4:6, :2].tolist() == [[0, 0], [1, 0x7F]] and torch.empty_like(pool)[-1, 0] == 0x7F
"""


def test_a_fault_names_its_kernel_line_element_and_program_and_costs_one_test(project):
    project.configure(SUITE + "emulation-budget = 1\nemulation-memory = 1", CPU + GPU)
    path = project.tests(PRELUDE + FAULTS)
    run = project.emulate("-n", "1")
    where = f"(program (0, 1, 0), at {line_of(path, '# strays')})"
    expected = {
        "test_into_another_argument": ("failed", "of source, whose storage has 8 (program (0, 0, 0)"),
        "test_past_the_end": ("failed", f"copy loads out of bounds: element 8 of source, whose storage has 8 {where}"),
        "test_an_empty_tensor": ("failed", "element 0 of source, whose storage has 0"),
        "test_offsets_that_overflow": ("failed", f"wraps stores out of bounds: element {4 - 2**32} of x"),
        "test_passed_offsets_that_do_not": ("passed", ""),
        "test_a_null_pointer": ("failed", "from_a_table loads out of bounds: address 0x0"),
        "test_passed_a_load_that_is_not_used": ("passed", ""),
        "test_a_wild_pointer": ("crashed", "SIGSEGV"),
        "test_an_assertion": ("failed", 'only "one" %s */ (in talks, program (1, 0, 0)'),
        "test_a_deadlock": ("compiled", "waits waits for a write that no program of its launch makes"),
        "test_an_endless_loop": ("compiled", "endless takes the test over its emulation budget"),
        "test_an_unknown_function": ("compiled", "which uses the library function __nv_erfcinvf"),
        "test_memory_that_was_never_written": ("failed", "assert nan == 0"),
        "test_passed_poison_of_each_type": ("passed", ""),
        "test_an_overflow_in_a_huge_tensor": ("failed", f"mark_pages stores out of bounds: element {-(2**31)} of pool"),
        "test_torch_fills_a_huge_tensor": ("unsupported", "needs over 1 GiB"),
        "test_a_kernel_fills_a_huge_tensor": ("compiled", "needs over 1 GiB"),
        "test_resizing_a_huge_tensor": ("unsupported", "needs a huge tensor that can be resized"),
        "test_passed_sparse_use_of_huge_tensors": ("passed", ""),
    }
    assert run.outcomes == {name: outcome for name, (outcome, _) in expected.items()}
    for name, (_, words) in expected.items():
        assert words in run.test(name)["reason"]
    assert 'pid (1, 0, 0) idx (1) "); abort(); // %n loc(%0) {: 1.500000' in run.test("test_an_assertion")["output"]
    assert run.result["engines"] == ["native"] and "triton as native code" in run.output


WARNINGS = """
    @triton.jit
    def lost_update(total): tl.store(total, tl.load(total) + 1)  # lost

    @triton.jit
    def last_wins(x): tl.store(x + tl.arange(0, 4), tl.program_id(0))

    @triton.jit
    def shift_in_place(source, target): tl.store(target + tl.program_id(0), tl.load(source + tl.program_id(0) + 1) + 1)

    @triton.jit
    def same_value(x): tl.store(x + tl.arange(0, 4), 7); tl.store(x + 4 + tl.program_id(0), tl.load(x + 1))

    @triton.jit
    def atomic(total): tl.atomic_add(total, 1)

    @triton.jit
    def locked(total, lock):
        while tl.atomic_cas(lock, 0, 1) == 1: pass
        tl.store(total, tl.load(total) + 1)
        tl.atomic_xchg(lock, 0)

    @triton.jit
    def own_bytes(x): tl.store(x.to(tl.pointer_type(tl.int8)) + tl.program_id(0), 1)

    @triton.jit
    def hopeful(x, stride): tl.assume(stride > 0); tl.store(x + tl.program_id(0), stride)

    @triton.jit
    def before_its_view(x): tl.store(x - 1, 1)

    def test_them():
        for kernel in (lost_update, last_wins, same_value, atomic, own_bytes): kernel[(3,)](zeros(8))
        shift_in_place[(3,)](x := zeros(8), x)
        locked[(3,)](x, zeros(1, dtype=torch.int32))
        hopeful[(2,)](x, 0)
        before_its_view[(1,)](x[4:])
"""


def test_races_are_warnings_and_harmless_sharing_is_not(project):
    path = project.tests(PRELUDE + WARNINGS)
    run = project.emulate("-n", "0")
    found = {(finding["kind"], finding["subject"]): finding["message"] for finding in run.result["findings"]}
    races = {("race", name) for name in ("lost_update", "last_wins", "shift_in_place")}
    assert run.status == 0 and set(found) == {*races, ("false_assumption", "hopeful")}
    assert found["race", "lost_update"].startswith(
        f"at {line_of(path, '# lost')}, program (1, 0, 0) loads element 0 of total, which program (0, 0, 0) stores"
    )
    assert "stores element 1 of target, which program (0, 0, 0) loads" in found["race", "shift_in_place"]

    strict = 'fail-on = ["race"]\nemulation-check-views = true\n'
    project.configure(SUITE + strict + '[suites.lenient]\npaths = "tests"\nargs = "-k them"', CPU + GPU)
    run = project.emulate("-n", "0")
    severities = [(finding["kind"], finding["severity"]) for finding in run.result["findings"]]
    assert run.status == 1 and severities.count(("race", "error")) == severities.count(("race", "warning")) == 3
    assert "element 3 of x, which is in its storage but outside the view" in run.finding("outside_view")["message"]


def test_with_no_compiler_the_interpreter_runs_and_one_finding_says_so(project):
    project.tests(PRELUDE + WARNINGS + "    def test_again(): test_them()")
    run = project.emulate("-n", "2", CC="no-such-compiler")
    assert run.counts == {"passed": 2} and run.result["engines"] == ["interpreter"] and run.kinds == ["no_compiler"]


def test_random_kernels_give_the_same_in_both_engines(project):
    seeds = range(8)
    for seed in seeds:
        project.tests(random_kernel(seed), f"tests/test_{seed}.py")
    outputs = {}
    for engine, options in {"native": [], "interpreter": ["--interpret"]}.items():
        project.forget_notes()
        run = project.emulate("-n", "2", *options)
        assert run.counts == {"passed": len(seeds)} and run.result["engines"] == [engine]
        assert run.result["command"][4:] == options
        outputs[engine] = sorted(project.notes)
    assert outputs["native"] == outputs["interpreter"] and len(outputs["native"]) > len(seeds)


CONFIGURATIONS = """
    @triton.jit
    def total(out, x, count, BLOCK: tl.constexpr):
        for block in range(count // BLOCK):
            tl.store(out, tl.load(out) + tl.sum(tl.load(x + block * BLOCK + tl.arange(0, BLOCK))))

    too_many_threads = triton.Config({"BLOCK": 2}, num_warps=64)
    configs = [triton.Config({"BLOCK": 4}), too_many_threads, triton.Config({"BLOCK": 8}), triton.Config({"BLOCK": 16})]
    tuned = triton.autotune(configs, key=[], reset_to_zero=["out"])(total)

    @pytest.fixture
    def out(): return zeros(1)

    def check(kernel, out, count):
        kernel[(1,)](out, zeros(count) + 1, count)
        note(f"{count} in blocks of {kernel.best_config.kwargs['BLOCK']}")
        assert out.item() == count

    def test_all_are_right(out): check(tuned, out, 32)
    def test_the_second_is_wrong(out): check(tuned, out, 12)
    def test_trials_add_up(out): check(triton.autotune(configs, key=[])(total), out, 16)
    @pytest.fixture(scope="module")
    def shared(): check(tuned, zeros(1), 4)

    def test_a_launch_in_a_wider_fixture(shared): pass
    def test_nothing_is_tuned(): note("once")
"""


def test_a_test_runs_once_for_each_configuration_that_fits(project):
    project.configure(SUITE + 'emulation-autotune = "each"', CPU + GPU)
    project.tests(PRELUDE + CONFIGURATIONS)
    run = project.emulate("-n", "1")
    assert list(run.outcomes.values()) == ["passed", "failed", "failed", "compiled", "passed"]
    assert run.test("test_the_second_is_wrong")["reason"].startswith(
        "with total(BLOCK=8, num_warps=4, num_stages=3): AssertionError: assert 8.0 == 12"
    )
    turns = [(32, 4), (32, 8), (32, 16), (12, 4), (12, 8), (16, 4), (4, 4)]
    assert project.notes == [*(f"{count} in blocks of {block}" for count, block in turns), "once"]


ON_CPU = """
    SCALE = 3

    @triton.jit
    def square(x):
        cells = x + tl.arange(0, 4)[:, None] * 4 + tl.arange(0, 4)[None, :]
        tl.store(cells, tl.dot(tl.load(cells), tl.load(cells), input_precision="tf32"))

    def test_a_small_product_is_exact():
        square[(1,)](x := torch.eye(4) * (1 + 2**-11), waves_per_eu=2)
        assert x[0, 0].item() == (1 + 2**-11) ** 2 and os.environ["TRITON_INTERPRET"] == "1"

    @triton.autotune([triton.Config({"BLOCK": 2}), triton.Config({"BLOCK": 4})], key=[])
    @triton.jit
    def choosy(x, BLOCK: tl.constexpr):
        tl.static_assert(BLOCK == 4)
        tl.store(x + tl.arange(0, BLOCK), tl.histogram(tl.load(x + tl.arange(0, BLOCK)), 256).max())

    def test_a_configuration_that_is_refused_and_a_histogram_of_bytes():
        choosy[(1,)](x := torch.tensor([200, 200, 1, 200], dtype=torch.uint8))
        assert x.tolist() == [3] * 4

    def test_a_race(): lost_update[(2,)](torch.zeros(1))

    @triton.jit
    def written_for_the_interpreter(x): tl.store(x, SCALE)

    def test_python_in_a_kernel():
        written_for_the_interpreter[(1,)](x := torch.zeros(1))
        assert x.item() == 3
"""


def test_on_cpu_kernels_are_native_code_unless_only_the_interpreter_takes_them(project):
    project.tests(PRELUDE + WARNINGS.partition("def test_them")[0] + ON_CPU)
    run = project.run("-n", "0")
    assert run.counts == {"passed": 4} and run.result["engines"] == ["interpreter", "native"]
    assert run.kinds == ["race", "slow_engine"]
    assert run.finding("slow_engine")["subject"] == "written_for_the_interpreter"
    assert "it does not compile: " in run.finding("slow_engine")["message"]

"""Finding kernels in source. Each function that should be found has a name that starts with `yes`."""

import re
import textwrap

import pytest

from kernelmatrix.kernels.kernel_finder import find_kernels

PROJECTS = {
    "decorators": {
        "k.py": """
            import triton, jax, numba
            @triton.autotune(configs=[], key=[])
            @triton.heuristics({})
            @triton.jit
            def yes_tuned(): ...
            @triton.jit(do_not_specialize=["n"])
            def yes_options(): ...
            class Holder:
                @staticmethod
                @triton.runtime.jit
                def yes_method(): ...
            def factory():
                @triton.jit
                def yes_nested(): ...
            @jax.jit
            def no_jax(): ...
            @numba.jit
            def no_numba(): ...
            TEMPLATE = '''
            @triton.jit
            def no_text(): ...'''
        """
    },
    "aliases": {
        "k.py": """
            import functools, triton as tr
            from triton.experimental import gluon
            try:
                from triton import jit as compile_it
            except ImportError:
                compile_it = None
            debugged = functools.partial(tr.jit, debug=True)
            def own(function): return tr.jit(function)
            def untouched(function): return function
            @compile_it
            def yes_imported(): ...
            @debugged
            def yes_partial(): ...
            @gluon.jit
            def yes_gluon(): ...
            @own
            def yes_own_decorator(): ...
            @untouched
            def no_other_decorator(): ...
            def yes_called(): ...
            tuned = tr.autotune([], [])(tr.jit(yes_called))
        """
    },
    "other files": {
        "src/lib/__init__.py": "",
        "src/lib/compat.py": "import triton\nfrom triton import jit\nfrom .ops import loop",
        "src/lib/ops.py": """
            from . import compat
            from .compat import loop
            from lib.compat import jit, triton
            @jit
            def yes_absolute(): ...
            @triton.jit
            def yes_module(): ...
            @compat.jit
            def yes_relative(): ...
            @loop
            def no_circular_import(): ...
        """,
    },
    "pallas": {
        "bodies.py": "def yes_elsewhere(): ...\ndef no_unused(): ...",
        "k.py": """
            from functools import partial
            from jax.experimental import pallas as pl
            import bodies
            def yes_plain(): ...
            def yes_first(): ...
            def yes_second(): ...
            def yes_in_lambda(): ...
            def yes_wrapped(): ...
            def no_hidden(): ...
            def blocked_call(body): return pl.pallas_call(body)
            def call(flag, no_hidden):
                kernel = yes_first if flag else yes_second
                kernel = partial(kernel, block=8)
                pl.pallas_call(kernel)(pl.pallas_call(kernel=yes_plain)(), pl.pallas_call(no_hidden))
                pl.pallas_call(bodies.yes_elsewhere), pl.pallas_call(lambda ref: yes_in_lambda(ref))
                blocked_call(yes_wrapped)
                @partial(pl.pallas_call, out_shape=None)
                def yes_decorated(): ...
                @pl.core_map(mesh)
                def yes_on_cores(): ...
            def other():
                kernel = bodies.no_unused
        """,
    },
}


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(textwrap.dedent(text))


@pytest.mark.parametrize("files", PROJECTS.values(), ids=PROJECTS)
def test_kernels_are_found_at_their_def(tmp_path, files):
    write(tmp_path, files)
    expected = []
    for name, text in sorted(files.items()):
        for number, line in enumerate(text.splitlines(), 1):
            expected += [(name, number, function) for function in re.findall(r"def (yes\w+)", line)]
    assert [(kernel.path, kernel.line, kernel.name) for kernel in find_kernels(tmp_path).kernels] == expected


def test_a_file_that_cannot_be_parsed_is_named_and_hides_no_other(tmp_path):
    source = "import triton\r\n@triton.jit\r\ndef größe(): ...\r\n"
    (tmp_path / "marked.py").write_text(source, "utf-8-sig", newline="")
    (tmp_path / "latin.py").write_text("# coding: latin-1\r\n" + source, "latin-1", newline="")
    (tmp_path / "broken.py").write_text("import triton\ndef (")
    found = find_kernels(tmp_path)
    assert [(kernel.line, kernel.name) for kernel in found.kernels] == [(4, "größe"), (3, "größe")]
    assert [finding.subject for finding in found.findings] == ["broken.py"]

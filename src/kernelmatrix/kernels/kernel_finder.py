"""Finding the Triton and Pallas kernels in the project's source, without importing it."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ..model import syntax
from ..model.finding_kinds import Kind
from ..model.findings import Finding
from ..model.kernel_ids import INSTALLED_PREFIX, KernelId
from ..model.results import Result
from ..system import checkout
from .source_names import Meaning, Scope, SourceNames, read_module

_KERNEL_MAKER = re.compile(
    r"(.+\.)?triton(\.runtime(\.jit)?|\.experimental\.gluon)?\.jit"
    r"|jax\.(experimental|_src)\.pallas(\.\w+)*\.(pallas_call|kernel|core_map)"
)
_PALLAS_BODY_KEYWORDS = ("kernel", "body", "f")

# Parsing is slow, so these first look at a file's bytes.
_MAY_HAVE_KERNELS = re.compile(rb"triton|pallas|jit")
_MAY_PASS_KERNELS = re.compile(rb"pallas|[^@\w.][\w.]*jit\w*\(")


@dataclass(frozen=True, order=True)
class SourceKernel:
    """A function that is a kernel, or a Triton helper."""

    path: str
    line: int  # of its `def`
    name: str
    first_line: int  # of its first decorator, or else of its `def`


@dataclass
class ProjectKernels:
    """The kernels of a project, its Python files, and a note for each file that could not be searched."""

    root: Path | None  # None if there is no checkout
    kernels: list[SourceKernel]
    python_files: list[str]
    findings: list[Finding] = field(default_factory=list)

    def functions_named(self, name: str, path: str) -> list[SourceKernel]:
        """Return a file's functions of this name, even if they do not look like kernels."""
        if self.root is None:
            return []
        try:
            functions = _as_kernels(read_module(self.root, path).walk())
            return [function for function in functions if function.name == name]
        except (syntax.Unreadable, RecursionError):
            return []


def find_kernels(root: Path) -> ProjectKernels:
    python_files = checkout.python_files(root)
    finder = _Finder(SourceNames(root, python_files))
    kernels: set[SourceKernel] = set()
    findings = []
    for path in python_files:
        try:
            with (root / path).open("rb") as file:
                data = file.read(syntax.MAX_BYTES)
            if _MAY_HAVE_KERNELS.search(data):
                module = read_module(root, path)
                kernels.update(_as_kernels(finder.decorated_functions(module)))
                if _MAY_PASS_KERNELS.search(data):
                    kernels.update(_as_kernels(finder.passed_functions(module)))
        except (syntax.Unreadable, OSError, RecursionError) as error:
            findings.append(Finding.of(Kind.KERNELS_UNCERTAIN, path, f"was not searched for kernels: {error}"))
    return ProjectKernels(root, sorted(kernels), python_files, findings)


def kernels_of_results(results: Iterable[Result]) -> ProjectKernels:
    """Return the project's kernels that these results have launched. With no checkout, no others are known."""
    kernels = set()
    for result in results:
        for path, line, name in filter(None, map(KernelId.parse, result.kernel_calls or ())):
            if not path.startswith(("/", INSTALLED_PREFIX)):
                kernels.add(SourceKernel(path, line, name, line))
    return ProjectKernels(None, sorted(kernels), sorted({kernel.path for kernel in kernels}))


def _as_kernels(meanings: Iterable[Meaning]) -> Iterator[SourceKernel]:
    for meaning in meanings:
        if isinstance(meaning, Scope) and isinstance(meaning.node, ast.FunctionDef):
            function = meaning.node
            first_line = min((node.lineno for node in function.decorator_list), default=function.lineno)
            yield SourceKernel(meaning.path, function.lineno, function.name, first_line)


class _Finder:
    """Finds the functions that a module gives to a kernel maker: `triton.jit`, `pallas_call` or a relative."""

    def __init__(self, names: SourceNames) -> None:
        self._names = names
        self._calls_a_maker: dict[tuple[str, int], bool] = {}

    def decorated_functions(self, module: Scope) -> Iterator[Scope]:
        for scope in module.walk():
            if scope.parent and isinstance(scope.node, ast.FunctionDef):
                for decorator in scope.node.decorator_list:
                    if self._is_kernel_decorator(decorator, scope.parent):
                        yield scope

    def passed_functions(self, module: Scope) -> Iterator[Meaning]:
        for scope in module.walk():
            for call in scope.calls():
                keywords = [keyword.value for keyword in call.keywords if keyword.arg in _PALLAS_BODY_KEYWORDS]
                bodies = call.args[:1] or keywords
                if bodies and any(map(self._makes_kernels, self._names.meanings(call.func, scope))):
                    yield from self._names.meanings(bodies[0], scope)

    def _is_kernel_decorator(self, decorator: ast.expr, scope: Scope) -> bool:
        meanings = self._names.meanings(decorator, scope)
        if isinstance(decorator, ast.Call):
            meanings = meanings | self._names.meanings(decorator.func, scope)
        return any(map(self._makes_kernels, meanings))

    def _makes_kernels(self, meaning: Meaning) -> bool:
        """Return whether this is a kernel maker, or a function of the project's own that calls one."""
        if isinstance(meaning, str):
            return bool(_KERNEL_MAKER.fullmatch(meaning))
        if not isinstance(meaning.node, ast.FunctionDef):
            return False
        key = meaning.path, meaning.node.lineno
        if key not in self._calls_a_maker:
            called: set[Meaning] = set()
            for scope in meaning.walk():
                for call in scope.calls():
                    called |= self._names.meanings(call.func, scope)
            self._calls_a_maker[key] = any(self._makes_kernels(name) for name in called if isinstance(name, str))
        return self._calls_a_maker[key]

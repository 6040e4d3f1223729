"""Compile a launch as far as TTIR, for no GPU in particular. That is all that the native engine needs."""

from __future__ import annotations

import contextlib
import dataclasses
import re
from collections.abc import Iterator, Mapping
from typing import Any

import triton
from triton._C.libtriton import ir
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import CUDABackend
from triton.compiler import ASTSource
from triton.runtime import interpreter, jit

# The passes up to TTIR are the same for all GPUs, except that those without TMA turn descriptors into pointers.
_TARGET = GPUTarget("cuda", 80, 32)
_BACKEND = CUDABackend(_TARGET)
_DOT_PRECISION = re.compile(r"(?m)(= tt\.dot .*), inputPrecision = \w+")


@dataclasses.dataclass
class Lowered:
    """One specialisation of a kernel. It has those attributes of Triton's `CompiledKernel` that the engine reads."""

    name: str
    src: Any
    asm: dict[str, str]


class Frontend:
    """Lowers the launches of one `JITFunction`, once for each specialisation."""

    def __init__(self, function: Any) -> None:
        self._function = function
        self._bind = jit.create_function_from_signature(function.signature, function.params, _BACKEND)
        self._kernels: dict[str, Lowered | Exception] = {}
        self._keys: dict[object, str] = {}

    def lower(self, arguments: Mapping[str, Any], *, debug: bool) -> Lowered:
        """Return the TTIR for these arguments. Raise what the compiler raises."""
        bound, specialisation, _ = self._bind(**arguments)
        key = jit.compute_cache_key(
            self._keys, specialisation, (debug, self._function.cache_key, self._global_values())
        )
        if key not in self._kernels:
            try:
                self._kernels[key] = self._compile(bound, specialisation, debug=debug)
            except Exception as error:  # noqa: BLE001 - kept, so that the next launch does not compile again
                self._kernels[key] = error
        kernel = self._kernels[key]
        if isinstance(kernel, Exception):
            raise kernel.with_traceback(None)
        return kernel

    def _global_values(self) -> list[object]:
        return [scope.get(name) for (name, _), (_, scope) in self._function.used_global_vals.items()]

    def _compile(self, bound: Mapping[str, Any], specialisation: Any, *, debug: bool) -> Lowered:
        settings = {"debug": debug, "supported_fp8_dtypes": interpreter.InterpreterOptions.supported_fp8_dtypes}
        options, *typed_arguments = self._function._pack_args(_BACKEND, settings, bound, specialisation, {})
        source = ASTSource(self._function, *typed_arguments)
        context = ir.context()
        ir.load_dialects(context)
        _BACKEND.load_dialects(context)
        hooks = {**_BACKEND.get_codegen_implementation(options), "min_dot_size": lambda *_: (1, 1, 1)}
        with _compiling():
            module = source.make_ir(_TARGET, options, hooks, _BACKEND.get_module_map(), context)
        ttir = str(_BACKEND.make_ttir(module, {}, options, _TARGET.arch))
        # A CPU has no tf32.
        return Lowered(source.name, source, {"ttir": _DOT_PRECISION.sub(r"\1", ttir)})


@contextlib.contextmanager
def _compiling() -> Iterator[None]:
    """Hide TRITON_INTERPRET from Triton, and leave the variable itself alone."""
    settings = vars(triton.knobs.runtime)
    settings["interpret"] = False
    try:
        yield
    finally:
        del settings["interpret"]

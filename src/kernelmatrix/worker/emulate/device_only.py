"""Telling an error that only says "there is no device here" from a test's own."""

from __future__ import annotations

import re
import traceback
from collections.abc import Collection

from ...model.events import SKIP_STATUS
from ...model.plan import PlatformPlan
from ..device.health import causes, describe
from .emulation_state import REFUSED, EmulationLimit, emulation

_RAISES_MODULES = {"_pytest.raises", "_pytest.python_api"}  # where `pytest.raises` is, by release
# pytest.importorskip keeps only the text.
_NO_MODULE = re.compile(r"No module named '([\w.]+)'|cannot import name '(\w+)' from")
_EXTENSION = re.compile(r"_C(_\w+)?|\w*_(cuda|hip|rocm)")
_VENDOR_LIBRARY = re.compile(r"lib(cu|nv|nccl|amd|hip|roc|hsa|rccl|MIOpen|(torch|c10)_(cuda|hip))[\w-]*\.so")
# How a CPU build of torch or JAX says so. The text survives a trip from a child process.
_NO_RUNTIME = re.compile(
    r"Torch not compiled with CUDA enabled|without ATen_cuda library|not linked with support for cuda"
    r"|doesn't have NCCL built in|Tried to instantiate dummy base class|has no attribute '_cuda_\w+'"
    r"|No CUDA GPUs are available|Found no NVIDIA driver|(CUDA|ROCM)_HOME environment variable is not set"
    r"|Unknown backend:? '?(gpu|cuda|rocm|tpu)|Backend '(cuda|rocm)' is not in the list|0 active drivers"
    r"|import name '_cuda_\w+'|No viable backend for scaled_dot_product_attention|Only interpret mode is supported"
    # What follows from running Pallas in callbacks.
    r"|IO effect not supported|incorrect set of output tokens|different from the lowering platform tpu"
)


def explain(error: BaseException | None, platform: PlatformPlan) -> EmulationLimit | None:
    """Why emulation is to blame for how a test, a script or an import has ended, if it is."""
    for cause in causes(error):
        if hasattr(cause, REFUSED):
            return None
        if isinstance(cause, EmulationLimit):  # a wider fixture's reaches each test that uses it
            return cause
    if emulation.shortfall and not _is_the_tests_own(error, emulation.shortfall):
        return emulation.shortfall
    if not platform.target.emulated:
        return None
    # An exception raised while handling one of these is the handler's own, unless it is a skip.
    deliberate = causes(error, implicit=not isinstance(error, Exception))
    lacking = next((EmulationLimit(why) for cause in deliberate if (why := lacks(cause, platform.device_only))), None)
    return lacking and (emulation.shortfall or lacking)


def _is_the_tests_own(error: BaseException | None, shortfall: EmulationLimit) -> bool:
    """Whether a test would end in this way on the device too, though emulation has fallen short."""
    if shortfall.was_raised:  # and something caught it, so nearly any error may follow from that
        return type(error) is NameError
    if error is None or type(error).__name__ in ("Skipped", "SkipTest"):
        return False
    if isinstance(error, SystemExit):
        return error.code not in (None, 0, SKIP_STATUS)
    # An error that the test expected may be one that the kernel would have raised.
    modules = [frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(error.__traceback__)]
    from_raises = not _RAISES_MODULES.isdisjoint(modules) and type(error).__name__ == "Failed"
    return not from_raises


def lacks(error: BaseException, absent: Collection[str]) -> str | None:
    what = _needs(error, absent)
    return what and f"needs {what}, which emulation lacks"


def _needs(error: BaseException, absent: Collection[str]) -> str | None:
    text = describe(error)
    if isinstance(error, ImportError) or not isinstance(error, Exception):
        for module, name in _NO_MODULE.findall(text):
            if (package := module.partition(".")[0]) in absent:
                return str(package)
            if _EXTENSION.fullmatch(name or module.rpartition(".")[2]):
                return f"the native extension {name or module}"
    if isinstance(error, (ImportError, OSError)) and (library := _VENDOR_LIBRARY.search(text)):
        return library[0]
    return f"the device's runtime ({found[0]})" if (found := _NO_RUNTIME.search(text)) else None

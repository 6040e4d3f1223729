"""Tell errors that only mean "there is no device here" apart from a test's real errors."""

from __future__ import annotations

import re
import subprocess
import traceback
from collections.abc import Collection

from ...model.events import SKIP_STATUS
from ...model.plan import PlatformPlan
from ..device.health import describe_error, exception_chain
from . import vendor_programs
from .emulation_state import DEVICE_ERROR_ATTRIBUTE, NEEDS_TRACING, EmulationLimit, emulation

# The module that defines `pytest.raises` depends on pytest's release.
_PYTEST_RAISES_MODULES = {"_pytest.raises", "_pytest.python_api"}

# Import errors are matched by their text, because pytest.importorskip keeps nothing else.
_FAILED_IMPORT = re.compile(r"No module named '([\w.]+)'|cannot import name '(\w+)' from")
_NATIVE_EXTENSION = re.compile(r"_C(_\w+)?|\w*_(cuda|hip|rocm)")
_VENDOR_LIBRARY = re.compile(r"lib(cu|nv|nccl|amd|hip|roc|hsa|rccl|MIOpen|(torch|c10)_(cuda|hip))[\w-]*\.so")
# Some libraries catch the failed import, and complain when the extension is needed.
_MISSING_EXTENSION = re.compile(r"\b(\w+_(cuda|hip|rocm))\b is not (installed|available|built)")
_BUILD_PRODUCTS = (".so", ".cubin", ".hsaco")
_VENDOR_PATH = re.compile(
    r"/(opt/rocm|usr/local/cuda)[^/]*(/.*)?|(.*/)?(amd-smi|cuobjdump|hipcc|hipconfig|nvcc|nvidia-smi|ptxas|rocm-smi|rocminfo)"
)

# What a CPU build of torch or JAX says when it is asked for the device. Text also survives a trip from a child process.
_NO_RUNTIME = re.compile(
    r"Torch not compiled with CUDA enabled|without ATen_cuda library|not linked with support for cuda"
    r"|doesn't have NCCL built in|Tried to instantiate dummy base class|has no attribute '_cuda_\w+'"
    r"|No CUDA GPUs are available|Found no NVIDIA driver|(CUDA|ROCM)_HOME environment variable is not set"
    r"|Unknown backend:? '?(gpu|cuda|rocm|tpu)|Backend '(cuda|rocm)' is not in the list|0 active drivers"
    r"|import name '_cuda_\w+'|No viable backend for scaled_dot_product_attention|Only interpret mode is supported"
    # These arise because Pallas's interpreter runs in callbacks.
    r"|IO effect not supported|incorrect set of output tokens|different from the lowering platform tpu"
)


def find_emulation_limit(error: BaseException | None, platform: PlatformPlan) -> EmulationLimit | None:
    """Return the emulation limit that explains how a test, a script or an import ended, if there is one."""
    for cause in exception_chain(error):
        if hasattr(cause, DEVICE_ERROR_ATTRIBUTE):
            return None
        # A fixture with a wider scope raises its limit again in every test that uses it.
        if isinstance(cause, EmulationLimit):
            return cause

    if emulation.limit_reached and not _would_happen_on_device(error, emulation.limit_reached):
        return emulation.limit_reached
    if not platform.target.emulated:
        return None
    if error and emulation.has_skipped_tracing and _is_pytest_raises_failure(error):
        return EmulationLimit(f"{NEEDS_TRACING}, which emulation cannot give")  # it may expect the tracer's error

    # An error that is raised while handling a "no device" error is the handler's fault. A skip is not.
    may_be_skip = not isinstance(error, Exception)
    for cause in exception_chain(error, implicit=may_be_skip):
        if reason := unsupported_reason(cause, platform.device_only):
            return emulation.limit_reached or EmulationLimit(reason)
    return None


def _would_happen_on_device(error: BaseException | None, limit: EmulationLimit) -> bool:
    """Return whether a test that has reached a limit would end with this error on the real device too."""
    if limit.was_raised:
        # Something caught the limit, and nearly any error can follow from that.
        return type(error) is NameError
    if error is None or type(error).__name__ in ("Skipped", "SkipTest"):
        return False
    if isinstance(error, SystemExit):
        return error.code not in (None, 0, SKIP_STATUS)
    # The test may have expected an error that the kernel would have raised, if it had run.
    return not _is_pytest_raises_failure(error)


def _is_pytest_raises_failure(error: BaseException) -> bool:
    modules = [frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(error.__traceback__)]
    return not _PYTEST_RAISES_MODULES.isdisjoint(modules) and type(error).__name__ == "Failed"


def unsupported_reason(error: BaseException, device_packages: Collection[str]) -> str | None:
    """Return why a test with this error is `unsupported`, or None if the error is not about the missing device."""
    requirement = _missing_requirement(error, device_packages)
    if not requirement:
        return None
    return f"needs {requirement}, which emulation lacks"


def _missing_requirement(error: BaseException, device_packages: Collection[str]) -> str | None:
    """Return the package, extension, library or runtime of the device that the error says is missing."""
    message = describe_error(error)

    may_be_skip = not isinstance(error, Exception)
    if isinstance(error, ImportError) or may_be_skip:
        for module, imported_name in _FAILED_IMPORT.findall(message):
            package: str = module.partition(".")[0]
            if package in device_packages:
                return package
            if _NATIVE_EXTENSION.fullmatch(imported_name or module.rpartition(".")[2]):
                return f"the native extension {imported_name or module}"

    if isinstance(error, (ImportError, OSError)) and (library := _VENDOR_LIBRARY.search(message)):
        return library[0]
    if extension := _MISSING_EXTENSION.search(message):
        return f"the native extension {extension[1]}"
    if isinstance(error, FileNotFoundError) and _VENDOR_PATH.fullmatch(str(error.filename)):
        return str(error.filename)
    if (program := vendor_programs.last_refusal()) and _follows_from_refusal(error, program):
        return f"the real {program}"
    if _misses_build_product(error) and (compiler := vendor_programs.refused_compiler()):
        return f"the real {compiler}"
    if emulation.memory.sparse and "storage that is not resizable" in message:
        return "a huge tensor that can be resized"
    if complaint := _NO_RUNTIME.search(message):
        return f"the device's runtime ({complaint[0]})"
    return None


def _misses_build_product(error: BaseException) -> bool:
    """Return whether a library looks for the product of a build that another process, or an earlier test, has tried."""
    if isinstance(error, FileNotFoundError):
        return str(error.filename).endswith(_BUILD_PRODUCTS)
    # The library imports a module, waits for its build when that fails, and then imports it again.
    earlier = error.__context__
    if isinstance(error, ModuleNotFoundError) and isinstance(earlier, ModuleNotFoundError):
        return error.name is not None and error.name == earlier.name
    return False


def _follows_from_refusal(error: BaseException, program: str) -> bool:
    """Return whether an error is a library's report that this stand-in has failed, and not some later mistake."""
    if not isinstance(error, (RuntimeError, subprocess.CalledProcessError)):
        return False
    if program in str(error):
        return True
    # The report of a failed build seldom names the compiler. An error from one of torch's operators is no such report.
    modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)]
    is_from_operator = any(module.startswith(f"{__package__}.torch") for module in modules[-1:])
    return program in vendor_programs.COMPILERS and not is_from_operator

"""Holding a benchmark's answer against a reference, in whichever library's arrays it comes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pytest

from ...model.declared import dtype_name
from ..device import frameworks

# Enough to tell a wrong kernel from a right one. Tests hold the tight bounds.
_BOUNDS = {"float64": 1e-7, "float32": 1e-3, "float16": 1e-2, "bfloat16": 5e-2}
_BOUNDS |= {"complex128": 1e-7, "complex64": 1e-3}
_FP8_BOUND = 0.25


def copied(value: Any) -> Any:
    """The reference may write its answer where the kernel wrote its own."""
    if isinstance(value, Mapping):
        return {key: copied(each) for key, each in value.items()}
    if isinstance(value, (tuple, list)):
        return list(map(copied, value))
    return value if not hasattr(value, "shape") else value.clone() if hasattr(value, "clone") else value.copy()


def check(got: Any, wanted: Any, rtol: float | None, atol: float | None) -> None:
    __tracebackhide__ = True
    if isinstance(got, Mapping) and isinstance(wanted, Mapping) and got.keys() == wanted.keys():
        got, wanted = list(got.values()), [wanted[key] for key in got]
    if isinstance(got, (tuple, list)) and isinstance(wanted, (tuple, list)) and len(got) == len(wanted):
        for one, other in zip(got, wanted, strict=True):
            check(one, other, rtol, atol)
        return
    name = dtype_name(getattr(got, "dtype", "float64" if isinstance(got, float) else ""))
    usual = _BOUNDS.get(name, _FP8_BOUND if name.startswith("float8") else 0.0)
    relative, absolute = (usual if each is None else each for each in (rtol, atol))
    if not hasattr(got, "shape"):
        if got != (pytest.approx(wanted, rel=relative, abs=absolute) if isinstance(got, float) else wanted):
            raise AssertionError(f"it gives {got!r}, and its reference gives {wanted!r}")
        return
    torch = frameworks.imported("torch")
    if torch is not None and isinstance(got, torch.Tensor):
        got, wanted = got.detach(), torch.as_tensor(wanted, device=got.device).detach()
        got, wanted = (each.float() if each.element_size() < 4 else each for each in (got, wanted))
    else:
        import numpy as np

        got, wanted = (np.asarray(each).astype(complex if np.iscomplexobj(each) else float) for each in (got, wanted))
    if got.shape != wanted.shape:
        raise AssertionError(f"it gives the shape {tuple(got.shape)}, and its reference gives {tuple(wanted.shape)}")
    # A fixed `atol` would pass zeros for a softmax, so by default it goes with the reference's size.
    finite = abs(wanted[abs(wanted) < float("inf")])
    absolute *= float(finite.sum()) / max(len(finite), 1) if atol is None else 1
    close = (abs(got - wanted) <= absolute + relative * abs(wanted)) & (abs(wanted) < float("inf")) | (got == wanted)
    if wrong := int((~close).sum()):
        first = got[~close][0].item(), wanted[~close][0].item()
        bounds = f"rtol={relative:g}, atol={absolute:.3g}"
        raise AssertionError(
            f"{wrong:,} elements differ from its reference ({bounds}), as {first[0]:g} from {first[1]:g}"
        )

"""Compute in the types that torch uses on a GPU: apply CUDA's autocast, and sum at least as accurately as a GPU."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

import torch

from .placement import tensors_in

_CASTABLE_DTYPES = (torch.float16, torch.bfloat16, torch.float32)

# These three lists are from the reference for torch.amp.
_AUTOCAST_TO_HALF = """
    __matmul__ __rmatmul__ addbmm addmm addmv addr baddbmm bmm conv1d conv2d conv3d conv_transpose1d conv_transpose2d
    conv_transpose3d einsum linalg_multi_dot linear matmul mm multi_head_attention_forward mv prelu
    scaled_dot_product_attention
"""
_AUTOCAST_TO_FLOAT32 = """
    __pow__ __rdiv__ __rpow__ __rtruediv__ acos asin binary_cross_entropy_with_logits cdist cosh cosine_embedding_loss
    cosine_similarity cross_entropy cumprod cumsum dist erfinv exp expm1 group_norm hinge_embedding_loss huber_loss
    kl_div l1_loss layer_norm log log10 log1p log2 log_softmax logsumexp margin_ranking_loss mse_loss
    multi_margin_loss multilabel_margin_loss nll_loss norm normalize pdist poisson_nll_loss pow prod reciprocal renorm
    rsqrt sinh smooth_l1_loss soft_margin_loss softmax softmin softplus sum tan triplet_margin_loss
"""
_AUTOCAST_TO_WIDEST = "addcdiv addcmul atan2 bilinear cross dot grid_sample index_put scatter_add tensordot"
_AUTOCAST_RULES = {
    **dict.fromkeys(_AUTOCAST_TO_HALF.split(), "half"),
    **dict.fromkeys(_AUTOCAST_TO_FLOAT32.split(), "float32"),
    **dict.fromkeys(_AUTOCAST_TO_WIDEST.split(), "widest"),
}

# A GPU sums in float32, and as a tree reduction. torch's CPU kernels are less accurate: they sum 16-bit floats in
# 16 bits, and add up a norm's gradients one by one. So these functions are computed in a wider type.
_ACCUMULATION_DTYPES = {
    **{name: torch.float32 for name in _AUTOCAST_TO_HALF.split() if name != "multi_head_attention_forward"},
    "layer_norm": torch.float64,
    "group_norm": torch.float64,
}

# The libraries that have replaced a product or a norm. Their kernels must get the types that the test passed.
overriding_libraries: weakref.WeakSet[Any] = weakref.WeakSet()


def call_as_on_gpu(function: Any, name: str, args: Any, kwargs: dict[str, Any], inputs: Sequence[Any]) -> Any:
    """Call a torch function on the CPU, with the result type and the accuracy that it has on a GPU."""
    __tracebackhide__ = True
    if kwargs.get("out") is not None and kwargs.get("out_dtype") and not _has_overrides():
        out = kwargs.pop("out")
        return out.copy_(call_as_on_gpu(function, name, args, kwargs, list(tensors_in(args))))
    if name not in _AUTOCAST_RULES or kwargs.get("out") is not None:
        return function(*args, **kwargs)

    dtypes = _float_dtypes(inputs)
    if torch.is_autocast_enabled("cuda") and not dtypes.isdisjoint(_CASTABLE_DTYPES):
        args, kwargs = _cast((args, kwargs), _autocast_dtype(name, dtypes))
        dtypes = _float_dtypes(tensors_in((args, *kwargs.values())))

    if name not in _ACCUMULATION_DTYPES or _has_overrides():
        return function(*args, **kwargs)
    if kwargs.get("out_dtype") and name in ("addmm", "baddbmm"):  # the term that is added may have that type
        dtypes = _float_dtypes(args[1:3])
    if len(dtypes) != 1:
        return function(*args, **kwargs)
    input_dtype = dtypes.pop()
    accumulation_dtype = _ACCUMULATION_DTYPES[name]
    if input_dtype not in _CASTABLE_DTYPES or input_dtype == accumulation_dtype:
        return function(*args, **kwargs)

    result_dtype = kwargs.pop("out_dtype", None) or input_dtype  # only CUDA's kernels accept `out_dtype`
    args, kwargs = _cast((args, kwargs), accumulation_dtype)
    return function(*args, **kwargs).to(result_dtype)


def _has_overrides() -> bool:
    return any(library.m is not None for library in overriding_libraries)  # `_destroy` sets it to None


def _float_dtypes(tensors: Iterable[Any]) -> set[Any]:
    return {tensor.dtype for tensor in tensors if tensor.is_floating_point()}


def _autocast_dtype(name: str, input_dtypes: set[Any]) -> Any:
    rule = _AUTOCAST_RULES[name]
    if rule == "half":
        return torch.get_autocast_dtype("cuda")
    if rule == "float32":
        return torch.float32
    return functools.reduce(torch.promote_types, input_dtypes.intersection(_CASTABLE_DTYPES))


def _cast(value: Any, dtype: Any) -> Any:
    """Cast every tensor of a castable type, also inside of tuples, lists and dicts."""
    if isinstance(value, torch.Tensor) and value.dtype in _CASTABLE_DTYPES:
        return value.to(dtype)
    if type(value) in (tuple, list):
        return type(value)(_cast(item, dtype) for item in value)
    if type(value) is dict:
        return {key: _cast(item, dtype) for key, item in value.items()}
    return value

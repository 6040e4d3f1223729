"""The types that torch computes in on a GPU: CUDA's autocast, and sums that lose no more than its own."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence
from typing import Any

import torch

from .placement import tensors_in

_HALVES = (torch.float16, torch.bfloat16)
_CASTABLE = (*_HALVES, torch.float32)

# From the reference for torch.amp.
_PRODUCTS = """
    __matmul__ __rmatmul__ addbmm addmm addmv addr baddbmm bmm conv1d conv2d conv3d conv_transpose1d conv_transpose2d
    conv_transpose3d einsum linalg_multi_dot linear matmul mm multi_head_attention_forward mv prelu
    scaled_dot_product_attention
"""
_IN_FLOAT32 = """
    __pow__ __rdiv__ __rpow__ __rtruediv__ acos asin binary_cross_entropy_with_logits cdist cosh cosine_embedding_loss
    cosine_similarity cross_entropy cumprod cumsum dist erfinv exp expm1 group_norm hinge_embedding_loss huber_loss
    kl_div l1_loss layer_norm log log10 log1p log2 log_softmax logsumexp margin_ranking_loss mse_loss
    multi_margin_loss multilabel_margin_loss nll_loss norm normalize pdist poisson_nll_loss pow prod reciprocal renorm
    rsqrt sinh smooth_l1_loss soft_margin_loss softmax softmin softplus sum tan triplet_margin_loss
"""
_IN_THE_WIDEST = "addcdiv addcmul atan2 bilinear cross dot grid_sample index_put scatter_add tensordot"
_AUTOCAST = {
    **dict.fromkeys(_PRODUCTS.split(), "half"),
    **dict.fromkeys(_IN_FLOAT32.split(), "float32"),
    **dict.fromkeys(_IN_THE_WIDEST.split(), "widest"),
}
# A GPU sums in float32, and in a tree. torch's CPU kernels sum halves as halves, and a norm's gradients one by one.
_SUMMED_IN = {
    **dict.fromkeys({*_PRODUCTS.split()} - {"multi_head_attention_forward"}, torch.float32),
    **dict.fromkeys(("layer_norm", "group_norm"), torch.float64),
}


def call(function: Any, name: str, args: Any, kwargs: dict[str, Any], inputs: Sequence[Any]) -> Any:
    __tracebackhide__ = True
    if (name not in _AUTOCAST) or kwargs.get("out") is not None:
        return function(*args, **kwargs)
    types = {each.dtype for each in inputs if each.is_floating_point()}
    if torch.is_autocast_enabled("cuda") and not types.isdisjoint(_CASTABLE):
        widest = functools.reduce(torch.promote_types, types.intersection(_CASTABLE))
        dtype = {"half": torch.get_autocast_dtype("cuda"), "float32": torch.float32, "widest": widest}[_AUTOCAST[name]]
        args, kwargs = _cast((args, kwargs), _CASTABLE, dtype)
        types = {each.dtype for each in tensors_in((args, *kwargs.values())) if each.is_floating_point()}
    if name not in _SUMMED_IN or len(types) != 1 or types.isdisjoint({*_CASTABLE} - {_SUMMED_IN[name]}):
        return function(*args, **kwargs)
    # `out_dtype` is for CUDA alone.
    dtype = kwargs.pop("out_dtype", None) or types.pop()
    args, kwargs = _cast((args, kwargs), _CASTABLE, _SUMMED_IN[name])
    return function(*args, **kwargs).to(dtype)


def _cast(value: Any, these: Collection[Any], dtype: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.to(dtype) if value.dtype in these else value
    if type(value) in (tuple, list):
        return type(value)(_cast(each, these, dtype) for each in value)
    return {key: _cast(each, these, dtype) for key, each in value.items()} if type(value) is dict else value

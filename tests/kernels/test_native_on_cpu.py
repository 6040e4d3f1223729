"""On `cpu`, a kernel that the native engine refuses runs in the interpreter. This shows that the engine runs at all."""

import pytest
import torch
import triton
import triton.language as tl

pytestmark = pytest.mark.requires("torch", "triton", "cpu")


@triton.jit
def _load_and_forget(x_ptr):
    tl.load(x_ptr + 1000)
    tl.store(x_ptr, 1)


def test_an_unused_stray_load_which_only_the_interpreter_makes():
    x = torch.zeros(1)
    _load_and_forget[(1,)](x)
    assert x.item() == 1

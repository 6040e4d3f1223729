"""Small random Triton kernels, each in a test that notes a digest of every value that it computed.

They use only operations whose results are exact or correctly rounded, so any two engines must agree on every bit.
"""

import random

INTEGERS = ["int8", "uint8", "int16", "int32", "uint32", "int64"]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
STEPS = 14
# {a} and {b} have the same type, and {c} may have any.
ANY_TYPE = [
    "{a} + {b}",
    "{a} - {b}",
    "tl.maximum({a}, {b})",
    "tl.where({c} > 1, {a}, {b})",
    "tl.where({a} <= {b}, {a}, {b})",
    "{a}.T",
    "tl.reshape(tl.permute(tl.reshape({a}, (2, 4, 8)), (1, 2, 0)), (8, 8))",
    "tl.max({a}, 0)[None, :].to({a}.dtype) + {b}",
    "tl.min({a}, 1)[:, None].to({a}.dtype) + {b}",
    "tl.load(data + (places * {n} + count) % 64, places % {n} != 0, other={n}).to({a}.dtype)",
    "tl.load(data + rows[:, None] + rows[None, :] * {n}, rows[:, None] < count, other=0).to({a}.dtype)",
]
FOR_INTEGERS = [
    "{a} * {b}",
    "{a} ^ ({b} & {n})",
    "{a} >> ({b} & 3)",
    "{a} << ({b} & 3)",
    "{a} // (({b} & 7) + 1)",
    "{a} % (({b} & 7) + 1)",
    "tl.cumsum({a}, 1)",
    "tl.cumsum({a}, 0, reverse=True)",
    "tl.sum({a}, 0)[None, :] + {b}",
]
FOR_FLOATS = ["-{a}", "tl.abs({a})", "{a} * 0.375", "tl.floor({a}.to(tl.float32))"]


def _statements(chance):
    types = {f"v{number}": chance.choice(INTEGERS + FLOATS) for number in range(3)}
    for number, (name, dtype) in enumerate(types.items()):
        yield name, [f"{name} = tl.load(data + {64 * number} + places).to(tl.{dtype})"]
    for number in range(3, STEPS):
        name, a = f"v{number}", chance.choice(list(types))
        dtype, other = types[a], chance.choice(list(types))
        # A float that is out of an integer's range has no defined value.
        b = f"{other}.to(tl.{dtype})" if dtype in FLOATS or types[other] in INTEGERS else a
        template = chance.choice(ANY_TYPE + (FOR_FLOATS if dtype in FLOATS else FOR_INTEGERS))
        expression = template.format(a=name, b=b, c=chance.choice(list(types)), n=chance.randint(2, 7))
        update = f"{name} = ({expression}).to(tl.{dtype})"
        head = chance.choice(["", "", "for _ in range(count):", f"if count > {chance.randint(2, 3)}:"])
        if ".T" in template or "permute" in template:
            head = ""  # Triton 3.7's compiler can hang on a transpose in a loop
        yield name, [f"{name} = {a}", f"{head} {update}".strip()]
        types[name] = dtype


def random_kernel(seed):
    """Return the text of a test file."""
    body = []
    for number, (name, lines) in enumerate(_statements(random.Random(seed))):
        body += [*lines, f"tl.store(out + {64 * number} + places, {name}.to(tl.float64))"]
    statements = "".join(f"    {line}\n" for line in body)
    return f"""
import hashlib, torch, triton, triton.language as tl

@triton.jit
def kernel(data, out, count):
    rows = tl.arange(0, 8)
    places = rows[:, None] * 8 + rows[None, :]
{statements}
def test_it():
    data = torch.randint(-100, 100, (192,), generator=torch.Generator().manual_seed({seed})).int().cuda()
    out = torch.zeros({STEPS}, 64, dtype=torch.float64, device="cuda")
    kernel[(1,)](data, out, 3, enable_fp_fusion=False)
    for number, values in enumerate((out + 0).nan_to_num().tolist()):
        note(f"seed {seed}, v{{number}}: {{hashlib.sha256(repr(values).encode()).hexdigest()[:8]}}")
"""

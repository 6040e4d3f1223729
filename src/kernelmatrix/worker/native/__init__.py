"""The native engine: a small compiler that turns a Triton kernel's TTIR into C, and runs it with checks.

    TTIR text -> ttir_parser -> ir -> operations/, emitter -> C -> object_cache -> native_kernel

In `c/`, `kernel.h` has the helpers that the generated C uses, and the other files are the runtime.
To support another operation, add a function to the module of its family in `operations/`.
"""

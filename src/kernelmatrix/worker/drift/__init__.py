"""Notice when a test is skipped, or fails, because an upstream lacks a module or a name.

`failed_lookups` records every failed import or attribute access while the tests run. `attribution` then finds the one
that decided a test's outcome, by following the test's source code with `skip_tracer`.
"""

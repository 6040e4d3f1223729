"""How a test process names the things that a test has used, for `run --record`: `KIND WHAT`."""

from __future__ import annotations

import re

CODE = "code "  # and an id as in kernel_ids.py, with an absolute path
FILE = "file "
VARIABLE = "variable "  # of the environment
FIXTURE = "fixture "  # says only that a fixture of this name is in use
UNTRACED = "untraced "  # and a phrase such as `starts a subprocess`; it may depend on anything

MODULE_CODE = "<module>"  # Python's name for the code at the top of a file

# What Python and the test tools write into a checkout.
TOOL_OUTPUT = re.compile(
    r"(^|/)(__pycache__|\.git|\.nox|\.hypothesis|\.benchmarks|\.pytest_cache|[^/]*\.(egg|dist)-info)/"
    r"|(^|/)\.coverage(\.[^/]*)?$"
)

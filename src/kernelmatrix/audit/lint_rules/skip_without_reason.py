"""Finding the skips that do not say why, in pytest's and in unittest's spelling."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from ...model.syntax import dotted_name, string_value
from ..parsed_file import ParsedFile

# Such as `pytest.skip`, `pytest.mark.skipif`, `unittest.skipUnless` and `self.skipTest`.
_SKIP_FUNCTION = re.compile(r"(pytest\.|unittest\.|.*mark\.|self\.)?(skip(if|If|Unless|Test)?|SkipTest)")
# These also work without being called, as in `@pytest.mark.skip`.
_SKIP_DECORATOR = re.compile(r"(.*mark|unittest)\.skip")


def find_skips_without_reason(file: ParsedFile) -> Iterator[ast.expr]:
    """Yield the skips whose reason is missing or blank."""
    for node in file.nodes:
        if isinstance(node, ast.Call):
            if _SKIP_FUNCTION.fullmatch(dotted_name(node.func)) and not _gives_a_reason(node):
                yield node
        elif isinstance(node, ast.Attribute) and _SKIP_DECORATOR.fullmatch(dotted_name(node)):
            parent = file.parents[node]
            is_called = isinstance(parent, ast.Call) and parent.func is node
            if not is_called:
                yield node


def _gives_a_reason(call: ast.Call) -> bool:
    reasons = list(call.args)
    takes_a_condition = dotted_name(call.func).lower().endswith(("if", "unless"))
    # A condition is not a reason, unless it is given as a string: pytest reports that string.
    if takes_a_condition and reasons and not string_value(reasons[0]):
        del reasons[0]
    # A keyword without a name is `**kwargs`, which may have the reason in it.
    reasons += [keyword.value for keyword in call.keywords if keyword.arg in ("reason", "msg", None)]
    return not all(_is_blank_string(reason) for reason in reasons)


def _is_blank_string(node: ast.expr) -> bool:
    value = string_value(node)
    return value is not None and not value.strip()

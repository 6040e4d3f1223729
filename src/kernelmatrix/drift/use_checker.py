"""Checking each use of an upstream against the upstream's source.

The comments call the upstream `up`. The terms are:
- A use is one place where the project imports, reads or calls something from the upstream.
- Its meanings are all the things that it may refer to.
- A choice is a set of branches of which only one needs to work, such as a `try` and its `except ImportError`.
- A probe is a test of what the upstream has, or of its version, such as `hasattr(up, "op")`.
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from ..model.finding_kinds import Kind
from ..model.findings import Finding
from .api import Api
from .name_suggestions import Suggester
from .signatures import Signature, signature_of
from .upstream_objects import Definition, Function, Missing, Module, Unresolved
from .uses import Branch, Reference, Use


@dataclass(frozen=True)
class _Problem:
    """What is wrong with a use, or why it cannot be checked."""

    kind: Literal["missing", "call", "unresolved"]
    message: str
    is_new: bool = False  # the use was certainly right in the old source


class Checker:
    """Turns a project's uses into findings, for one version of the upstream."""

    def __init__(self, api: Api, old_api: Api | None = None) -> None:
        """`old_api` is the version that the project was written for. It is needed to detect reordered parameters."""
        self._api = api
        self._old_api = old_api
        self._suggester = Suggester(api, old_api)
        self._problems: dict[Use, _Problem | None] = {}

    def findings(self, uses_by_file: Mapping[str, Sequence[Use]], version: str) -> list[Finding]:
        """Return a finding for each use that has a problem. `version` names the upstream's version in the messages."""
        findings = []
        for file, uses in uses_by_file.items():
            for use in sorted(uses, key=lambda use: use.line):
                if problem := self._problem(use):
                    findings.append(self._finding(file, use, problem, version))
        return list(dict.fromkeys(findings))

    def _finding(self, file: str, use: Use, problem: _Problem, version: str) -> Finding:
        """Make the finding for a problem. How serious it is depends on how the code guards the use."""
        where = f"{file}:{use.line}"
        message = f"in {version}, {problem.message}"
        if problem.kind == "unresolved":
            return Finding.of(Kind.UNRESOLVED, where, message, severity="warning" if problem.is_new else None)

        can_fall_back = problem.kind == "missing" or use.branch.probing
        if can_fall_back and any(map(self._has_fallback, _enclosing_choices(use.branch))):
            return Finding.of(Kind.FALLBACK, where, f"{message} (the code has a fallback, which holds)")
        if None in use.meanings:  # the name may also refer to something that is not from the upstream
            return Finding.of(Kind.UNRESOLVED, where, f"{message} (if the name stands for that here)")
        if (use.is_probe or use.branch.probing) and not problem.is_new:
            return Finding.of(Kind.UPSTREAM_DRIFT, where, f"{message} (the code asks first)", severity="warning")
        return Finding.of(Kind.UPSTREAM_DRIFT, where, message)

    # Fallbacks

    def _has_fallback(self, choice: Sequence[Branch]) -> bool:
        """Return whether one of a choice's branches works, and can replace the first branch."""
        return any(self._works(branch) and self._can_replace(branch, choice[0]) for branch in choice)

    def _works(self, branch: Branch) -> bool:
        """Return whether no problem stops this branch, or a choice inside it.

        A missing name always stops it. A wrong call stops it only if a probe selects the branch.
        """
        for use in branch.uses:
            problem = self._problem(use)
            if problem and (problem.kind == "missing" or (problem.kind == "call" and branch.probing)):
                return False
        return all(self._has_fallback(choice) or all(map(self._works, choice)) for choice in branch.nested_choices)

    def _can_replace(self, branch: Branch, first: Branch) -> bool:
        """Return whether a branch is a real fallback for `first`, the first branch of its choice.

        It is if it uses another name from the upstream, or if it binds a real object to a name that `first` can no
        longer get. Setting a flag, as in `HAS_OP = False`, is not enough.
        """
        lost_names = set()
        for name, meanings in first.real_names.items():
            if any(reference and not self._api.try_resolve(reference) for reference in meanings):
                lost_names.add(name)
        if _takes_from_upstream(branch) or not lost_names.isdisjoint(branch.real_names):
            return True
        nested_branches = itertools.chain.from_iterable(branch.nested_choices)
        return any(self._can_replace(nested, first) for nested in nested_branches)

    # Problems

    def _problem(self, use: Use) -> _Problem | None:
        if use not in self._problems:
            problems = [
                self._reference_problem(use, reference)
                for reference in use.meanings
                if reference and not self._failed_earlier(reference)
            ]
            self._problems[use] = _first_if_all_fail(problems)
        return self._problems[use]

    def _failed_earlier(self, reference: Reference) -> bool:
        """Return whether an earlier use, such as the import, already reports a problem with this reference."""
        return reference.checked_steps >= 0 and not self._api.try_resolve(reference, reference.checked_steps)

    def _reference_problem(self, use: Use, reference: Reference) -> _Problem | None:
        """Return the problem that a use has if it stands for this reference."""
        old_definitions = self._old_api.try_resolve(reference) if self._old_api else []
        try:
            definitions = self._api.resolve(reference)
        except Unresolved as error:
            return _Problem("unresolved", f"{reference} is unchecked: {error}", is_new=any(old_definitions))
        except RecursionError:
            return _Problem("unresolved", f"{reference} is unchecked: it is passed on too many times")
        except Missing as missing:
            return _Problem("missing", self._describe_missing(missing), is_new=bool(old_definitions))

        if use.takes_computed_name and any(isinstance(definition, Module) for definition in definitions):
            return _Problem("unresolved", f"a name that is taken from {reference} is unchecked: it is computed")
        if use.call is None:
            return None
        was_method = any(isinstance(definition, Function) and definition.owner for definition in old_definitions)
        if was_method and definitions == [None]:
            message = f"{reference} is unchecked: it is no longer a method that the source shows"
            return _Problem("unresolved", message, is_new=True)
        problems = [self._call_problem(use.call, reference, callee, old_definitions) for callee in definitions]
        return _first_if_all_fail(problems)

    def _describe_missing(self, missing: Missing) -> str:
        if missing.is_module:
            message = f"there is no module {missing.owner.name}.{missing.name}"
        else:
            message = f"{missing.owner.name} has no {missing.name!r}"
        if suggestion := self._suggester.suggest(missing.owner, missing.name):
            message += f"; did you mean {suggestion!r}?"
        return message

    def _call_problem(
        self, call: ast.Call, reference: Reference, callee: Definition, old_callees: Sequence[Definition]
    ) -> _Problem | None:
        signature = signature_of(self._api, callee)
        if signature is None:
            return None
        old_signature = self._old_signature_that_fits(call, old_callees)
        mismatch = signature.mismatch(call)
        if not mismatch and old_signature:
            mismatch = signature.reordering(old_signature, call)
        if not mismatch:
            return None

        is_new = old_signature is not None
        decorator = signature.unknown_decorator
        # If the call fitted under the same decorator before, that decorator does not explain the mismatch.
        fitted_under_same_decorator = old_signature is not None and old_signature.unknown_decorator == decorator
        if decorator and not fitted_under_same_decorator:
            return _Problem("unresolved", f"{reference}(), unless @{decorator} changes that, {mismatch}", is_new)
        return _Problem("call", f"{reference}() {mismatch}", is_new)

    def _old_signature_that_fits(self, call: ast.Call, old_callees: Sequence[Definition]) -> Signature | None:
        if self._old_api is None:
            return None
        for callee in old_callees:
            signature = signature_of(self._old_api, callee)
            if signature and not signature.mismatch(call):
                return signature
        return None


def _first_if_all_fail(problems: Sequence[_Problem | None]) -> _Problem | None:
    """Return the first problem if every possible meaning has one, and otherwise None.

    If one meaning has no problem, that may be the one that the code really uses.
    """
    if problems and all(problems):
        return problems[0]
    return None


def _takes_from_upstream(branch: Branch) -> bool:
    """Return whether a branch takes a name from the upstream. `__version__` and the like do not count."""
    for use in branch.uses:
        if use.call or use.is_import or branch.probing:
            names = [str(reference) for reference in use.meanings if reference]
            if any("." in name and "__" not in name for name in names):
                return True
    return False


def _enclosing_choices(branch: Branch | None) -> Iterator[list[Branch]]:
    """Yield the choices around a branch, innermost first."""
    while branch:
        yield branch.choice
        branch = branch.parent

"""Judging each use against the upstream's source."""

from __future__ import annotations

import ast
import functools
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from ..model.finding_kinds import Kind, Severity
from ..model.findings import Finding
from ..model.text import nearest
from . import signatures as calls
from .api import Api, Function, Missing, Module, Thing, Unresolved
from .uses import CALLED, Branch, Reference, Use

_DEFINITION = re.compile(rb"^(?:def|class|async def) +(\w+)", re.MULTILINE)


@dataclass(frozen=True)
class _Fault:
    kind: Literal["missing", "call", "unresolved"]
    message: str
    new: bool = False  # it was surely right in the old source


class Checker:
    def __init__(self, api: Api, old: Api | None = None) -> None:
        """`old` is the source that the project was written for. Only that can show a reordering."""
        self._api, self._old = api, old
        self._faults: dict[Use, _Fault | None] = {}
        self._advice: dict[tuple[str, str], str] = {}

    def findings(self, uses: Mapping[str, Sequence[Use]], version: str) -> list[Finding]:
        found = []
        for file, own in uses.items():
            for use in sorted(own, key=lambda use: use.line):
                if fault := self._fault(use):
                    kind, severity, remark = self._weight(use, fault)
                    found.append(
                        Finding(kind, severity, f"{file}:{use.line}", f"in {version}, {fault.message}{remark}")
                    )
        return list(dict.fromkeys(found))

    def _weight(self, use: Use, fault: _Fault) -> tuple[Kind, Severity, str]:
        if fault.kind == "unresolved":
            return Kind.UNRESOLVED, "warning" if fault.new else "note", ""
        if (fault.kind == "missing" or use.branch.probing) and any(map(self._has_a_way, _choices(use.branch))):
            return Kind.FALLBACK, "note", " (the code has a fallback, which holds)"
        if None in use.meanings:
            return Kind.UNRESOLVED, "note", " (if the name stands for that here)"
        if (use.probe or use.branch.probing) and not fault.new:
            return Kind.UPSTREAM_DRIFT, "warning", " (the code asks first)"
        return Kind.UPSTREAM_DRIFT, "error", ""

    def _has_a_way(self, ways: Sequence[Branch]) -> bool:
        return any(self._works(way) and self._stands_in(way, ways[0]) for way in ways)

    def _stands_in(self, way: Branch, first: Branch) -> bool:
        """Setting a flag is no fallback. Taking something else of the upstream's is, or the name from elsewhere."""
        takes = (use for use in way.uses if use.call or use.imports or way.probing)
        taken = (each for use in takes for each in use.meanings if each and "." in str(each) and "__" not in str(each))
        lost = {
            name
            for name, meanings in first.bound.items()
            if any(each and not _known(self._api, each) for each in meanings)
        }
        nested = (self._stands_in(each, first) for ways in way.choices for each in ways)
        return any(taken) or not lost.isdisjoint(way.bound) or any(nested)

    def _works(self, way: Branch) -> bool:
        faults = filter(None, map(self._fault, way.uses))
        sound = all(each.kind == "unresolved" or (each.kind == "call" and not way.probing) for each in faults)
        return sound and all(self._has_a_way(ways) or all(map(self._works, ways)) for ways in way.choices)

    def _fault(self, use: Use) -> _Fault | None:
        if use not in self._faults:
            faults = [self._fault_of(use, each) for each in use.meanings if each and self._is_bound(each)]
            self._faults[use] = faults[0] if faults and all(faults) else None
        return self._faults[use]

    def _is_bound(self, reference: Reference) -> bool:
        """If not, that has been said at the import."""
        return reference.settled < 0 or bool(_known(self._api, reference, reference.settled))

    def _fault_of(self, use: Use, reference: Reference) -> _Fault | None:
        before = _known(self._old, reference) if self._old else []
        try:
            things = _follow(self._api, reference)
        except Unresolved as why:
            return _Fault("unresolved", f"{reference} is unchecked: {why}", new=any(before))
        except RecursionError:
            return _Fault("unresolved", f"{reference} is unchecked: it is passed on too many times")
        except Missing as missing:
            what = f"there is no module {missing.owner.name}.{missing.name}"
            what = what if missing.as_module else f"{missing.owner.name} has no {missing.name!r}"
            return _Fault("missing", what + self._advise(missing), new=bool(before))
        if use.computed and any(isinstance(each, Module) for each in things):
            return _Fault("unresolved", f"a name that is taken from {reference} is unchecked: it is computed")
        if use.call is None:
            return None
        if things == [None] and any(isinstance(each, Function) and each.owner for each in before):
            return _Fault(
                "unresolved", f"{reference} is unchecked: it is no longer a method that the source shows", new=True
            )
        faults = [self._misfit(use.call, reference, each, before) for each in things]
        return faults[0] if all(faults) else None

    def _misfit(self, call: ast.Call, reference: Reference, thing: Thing, before: Sequence[Thing]) -> _Fault | None:
        signature = calls.signature(self._api, thing)
        if signature is None:
            return None
        signatures = (calls.signature(self._old, each) for each in before if self._old)
        old = next((each for each in signatures if each and not each.fault(call)), None)
        fault = signature.fault(call) or (old and signature.reordering(old, call))
        if fault and signature.hidden_by and not (old and old.hidden_by == signature.hidden_by):
            return _Fault(
                "unresolved", f"{reference}(), unless @{signature.hidden_by} changes that, {fault}", bool(old)
            )
        return _Fault("call", f"{reference}() {fault}", new=bool(old)) if fault else None

    def _advise(self, missing: Missing) -> str:
        key = missing.owner.name, missing.name
        if key not in self._advice:
            likely = self._likely(missing)
            self._advice[key] = f"; did you mean {likely!r}?" if likely else ""
        return self._advice[key]

    def _likely(self, missing: Missing) -> str | None:
        """The same name somewhere else; or else a like one, and best one that is new."""
        owner, name = missing.owner, missing.name
        if isinstance(owner, Module) and (homes := self._homes.get(name)):
            return nearest(f"{owner.name}.{name}", homes) or homes[0]
        names = self._api.names(owner) - {name}
        olds = _known(self._old, Reference(owner.name)) if self._old else []
        known = {name for each in olds if self._old and isinstance(each, Module) for name in self._old.names(each)}
        return nearest(name, names - known) or nearest(name, names)

    @functools.cached_property
    def _homes(self) -> Mapping[str, list[str]]:
        homes = defaultdict(list)
        for file in sorted((self._api.root / self._api.top.replace(".", "/")).rglob("*.py")):
            module = ".".join(file.relative_to(self._api.root).with_suffix("").parts).removesuffix(".__init__")
            homes[module.rpartition(".")[2]].append(module)
            for name in map(bytes.decode, _DEFINITION.findall(file.read_bytes() if file.is_file() else b"")):
                homes[name].append(f"{module}.{name}")
        return homes


def _follow(api: Api, reference: Reference, length: int | None = None) -> list[Thing]:
    things: list[Thing] = [api.module(reference.module)]
    for index, name in enumerate(reference.chain[:length]):
        found: list[Thing] = []
        errors: list[Exception] = []
        for thing in things:
            try:
                found += api.attribute(thing, name)
            except Missing as error:
                errors.append(error)
            except Unresolved as error:
                if CALLED in reference.chain[:index]:  # what a call gives is not the upstream's to declare
                    found.append(None)
                errors.insert(0, error)
        if not found:
            raise errors[0]
        things = list(dict.fromkeys(found))
    return things


def _known(api: Api, reference: Reference, length: int | None = None) -> list[Thing]:
    try:
        return _follow(api, reference, length)
    except (Missing, Unresolved, RecursionError):
        return []


def _choices(branch: Branch | None) -> Iterator[list[Branch]]:
    while branch:
        yield branch.siblings
        branch = branch.parent

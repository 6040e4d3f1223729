"""Following the references between units backwards, from what has changed to all that may depend on it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping

from ..model import inputs
from .map_file import EFFECTS, PythonFile, Unit, unit_input
from .references import COMPUTED, module_name

# Each input that a change reaches, with the changed input that it comes from.
Reached = dict[str, str]


class UnitGraph:
    """Knows which units refer to each input.

    `private_files` are the test files that nothing imports. `redefined` are the units that are new or gone, or have
    another kind or signature.
    """

    def __init__(
        self, files: Mapping[str, PythonFile], private_files: Iterable[str] = (), redefined: Iterable[str] = ()
    ) -> None:
        self._redefined = set(redefined)
        self.units: dict[str, Unit] = {}
        self._private_files = set(private_files)
        self._callers: dict[str, list[str]] = defaultdict(list)  # by reference
        self._users: dict[str, list[str]] = defaultdict(list)
        for path, file in files.items():
            for name, unit in file.units.items():
                key = unit_input(path, name)
                self.units[key] = unit
                for index, references in ((self._callers, unit.calls), (self._users, unit.uses)):
                    for reference in references:
                        index[_qualified(reference, path)].append(key)

    def reaching(self, starts: Iterable[str], through: Callable[[str], bool] = lambda _: True) -> Reached:
        """Return these inputs, and all the units from which references lead to one of them `through` such units."""
        reached = {key: key for key in starts}
        queue = list(reached)
        followed: set[str] = set()
        for key in queue:  # which grows
            for reference in set(self._references_to(key)) - followed:
                followed.add(reference)
                for unit in (*self._callers.get(reference, ()), *self._users.get(reference, ())):
                    if unit not in reached:
                        reached[unit] = reached[key]
                        if through(unit):
                            queue.append(unit)
        return reached

    def users_of(self, key: str) -> set[str]:
        """Return the units that do more with a unit than to call it."""
        return {user for reference in self._references_to(key) for user in self._users.get(reference, ())}

    def for_tests(self, changed: Iterable[str]) -> Reached:
        """Return the inputs that make a test run if it has used one of them."""
        result = {key: key for key in changed}
        followed: set[tuple[str, bool]] = set()
        for key, origin in self.reaching(result).items():
            is_unseen = self._is_unseen(key)
            if is_unseen:
                result.setdefault(key, origin)
            for reference in self._references_to(key):
                if (reference, is_unseen) in followed:
                    continue
                followed.add((reference, is_unseen))
                callers = self._callers.get(reference, ()) if is_unseen else ()
                for referrer in (*self._users.get(reference, ()), *callers):
                    result.setdefault(referrer, origin)
        return result

    def for_imports(self, changed: Iterable[str]) -> Reached:
        """Return the inputs that make a whole suite run if an import has used one of them.

        What an import calls is traced the first time, so only values are followed. `__all__` only spells their names.
        """

        def passes_on(key: str) -> bool:
            return self._is_value(key) and not key.endswith("::__all__")

        changed = list(changed)
        return self.reaching(filter(self._is_value, changed), passes_on) | {key: key for key in changed}

    def _is_unseen(self, key: str) -> bool:
        """Return whether a test may depend on an input that its trace lacks. A call of a plain function shows."""
        unit = self.units.get(key)
        return unit is None or unit.kind != "function" or key in self._redefined

    def _is_value(self, key: str) -> bool:
        unit = self.units.get(key)
        return unit is None or unit.is_pure or unit.kind in ("value", "import")

    def _references_to(self, key: str) -> Iterator[str]:
        yield f"={key}"
        path, _, name = key.removeprefix(inputs.CODE).rpartition("::")
        if not key.startswith(inputs.CODE) or name == EFFECTS:
            return
        if self._is_unseen(key):
            yield f"~{name}"
        if path in self._private_files:
            return
        yield f"*{name}"
        yield f"@{module_name(path)}"
        if self._is_unseen(key):
            yield f".{name}"
        unit = self.units.get(key)
        if unit and unit.kind == "value" and not any(map(self._is_used, (f"={key}", f"*{name}", f".{name}"))):
            yield COMPUTED

    def _is_used(self, reference: str) -> bool:
        return reference in self._callers or reference in self._users


def _qualified(reference: str, path: str) -> str:
    """Turn a name of the same file into the reference to its input."""
    if reference[0] in "*.~@=?":
        return reference
    return f"={unit_input(path, reference)}"

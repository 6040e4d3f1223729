"""A bump on the terminal, as JSON, and as Markdown for a pull request."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from ..compare import comparison_report
from ..envs.pin_files import Pin
from ..model.finding_kinds import Kind
from ..model.findings import Finding
from ..model.results import count
from ..model.text import plural, some
from ..output import markdown, terminal
from ..output.console import Console, tally
from ..output.markdown import code, codes, section, table, text
from ..results.attempts import partial
from ..results.changes import ChangeKind
from .bump_verdict import Bump

_MOST_BYTES = 65_000  # GitHub's limit for a pull request's text or a comment is 65,536 characters
_REST = "`bump.json`"
_TITLES: Mapping[ChangeKind, str] = {
    "newly_failing": "newly failing",
    "newly_skipped": "newly skipped",
    "vanished": "vanished",
    "newly_flaky": "newly flaky",
    "less_checked": "checked less",
    "stale_gap": "stale gaps",
    "fixed": "fixed",
    "newly_running": "newly running",
    "still_failing": "failing on both sides",
    "changed": "changed otherwise",
}


def headline(bump: Bump) -> str:
    if not bump.moves:
        return "no pin differs, so nothing ran"
    found = Counter(each.kind for each in bump.changes)
    parts = [f"{found[kind]:,} {title}" for kind, title in _TITLES.items() if found[kind]]
    if bump.runs and not found.keys() - {"still_failing"}:
        parts.insert(0, "no test changed")
    ran = sum(test.outcome.ran for _, new in bump.runs for test in new.tests)
    where = f"; {plural(ran, 'test')} ran on {some(new.session for _, new in bump.runs)}"
    causes = Counter(each.kind for each in bump.remarks if each.status and each.kind is not Kind.STALE_GAP)
    parts += [plural(number, f"{kind} finding") for kind, number in causes.items()]
    return ", ".join(parts) + (where if bump.runs else "; no test ran")


def _moves(bump: Bump) -> Iterator[tuple[str, str, str, list[str]]]:
    """What was asked for comes first, and then what came with it."""

    def shown(pin: Pin | None, ref: str = "") -> str:
        named = pin and pin.git and ref and not pin.git.ref.startswith(ref)
        return "nothing" if pin is None else f"{ref} ({pin.short})" if named else pin.short

    places: dict[tuple[str, str, str], dict[str, None]] = defaultdict(dict)
    for each in sorted(bump.moves, key=lambda each: each.name not in bump.refs):
        places[each.name, shown(each.old), shown(each.new, bump.refs.get(each.name, ""))][each.platform] = None
    yield from ((*move, list(platforms)) for move, platforms in places.items())


def show(console: Console, bump: Bump) -> None:
    console.say()
    for name, old, new, platforms in _moves(bump):
        console.say((name, "bold"), f" {old} to {new} on {', '.join(platforms)}")
    for pair in bump.runs:
        for side, result in zip(("old", "new"), pair, strict=True):
            console.say((f"{result.session}, {side}", "bold"), ": ", tally(count(result.tests)))
            console.say(f"  {terminal.circumstances(result)}")
    for kind in ("stale_gap", "fixed", "newly_running", "still_failing", "changed"):  # the others are findings
        if tests := [f"{each.place}: {each.id}" for each in bump.changes if each.kind == kind]:
            console.say((_TITLES[kind], "bold"), f": {some(tests)}")
    if bump.comparison.changes:
        console.say(("figures", "bold"), f": {comparison_report.tally(bump.comparison)}")
    console.say()
    comparison_report.show_comparison(console, bump.comparison, only_decided=True)


def as_markdown(bump: Bump) -> str:
    moves = list(_moves(bump))
    names = codes(name for name, *_ in moves if name in bump.refs or not bump.refs)
    title = f"Bump{' of ' * bool(names)}{names}: {bump.status.label}"
    pins = [(code(name), code(old), code(new), codes(platforms, 10)) for name, old, new, platforms in moves]
    runs = [
        (code(new.session), side, tally(count(result.tests)).plain, text(terminal.circumstances(result)))
        for old, new in bump.runs
        for side, result in (("old", old), ("new", new))
    ]
    narrowed = codes(each for _, new in bump.runs for each in partial(new))
    said = headline(bump)
    parts = [
        markdown.heading(bump.status, title),
        text(f"{said[0].upper()}{said[1:]}.") + (f" The runs were narrowed by {narrowed}." if narrowed else ""),
        table(("Pin", "From", "To", "On"), pins, _REST),
        table(("Session", "Pins", "Outcomes", "Ran"), runs, _REST),
        section("Findings", markdown.findings_table((each for each in bump.remarks if each.severity != "note"), _REST)),
        *(_changes(bump, kind) for kind in _TITLES),
        *comparison_report.as_markdown(bump.comparison, _REST),
        section(
            "Notes",
            markdown.findings_table((each for each in bump.remarks if each.severity == "note"), _REST),
            folded=True,
        ),
    ]
    return markdown.page(parts, _MOST_BYTES, _REST)


def _changes(bump: Bump, kind: ChangeKind) -> str:
    own = [each for each in bump.changes if each.kind == kind]
    causes = defaultdict(list)
    for each in own:
        causes[each.place, each.old, each.new, each.reason].append(each.id)
    rows = [
        (code(place), codes(tests), old.value if old else "absent", new.value if new else "gone", code(reason))
        for (place, old, new, reason), tests in sorted(causes.items(), key=lambda each: -len(each[1]))
    ]
    body = table(("Session", "Tests", "Was", "Now", "Reason"), rows, _REST)
    return section(
        f"{_TITLES[kind].capitalize()} ({len(own):,})", body, folded=kind in ("newly_running", "still_failing")
    )


def refusal(finding: Finding) -> str:
    parts = [
        markdown.heading(finding.status, f"Bump: {finding.status.label}"),
        markdown.block(f"{finding.subject}: {finding.message}"),
    ]
    return markdown.page(parts, _MOST_BYTES, "the log")

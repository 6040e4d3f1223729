"""index.html: one file, which loads nothing and runs no script but its own."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import jinja2

from ...model.results import Outcome, Result
from ...model.text import clip, first_line, plural, printable, some
from ...output.terminal import circumstances, rerun_command, verdict
from ..overview import Overview, tally
from ..summary_terminal import against_baseline, session_verdict
from . import charts, sections

_FOLDER = Path(__file__).parent
# Shapes, so that colour is never the only sign.
_GLYPHS = dict(zip(Outcome, "✓✕‼⧖≈◐◇→∅?", strict=True))


def render(overview: Overview, history: Sequence[Result]) -> Iterator[bytes]:
    templates = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    helpers = (against_baseline, circumstances, clip, first_line, plural, rerun_command, session_verdict, some, tally)
    templates.globals.update({each.__name__: each for each in helpers})
    style, script, page = ((_FOLDER / name).read_text("utf-8") for name in ("page.css", "page.js", "page.html"))
    summary = overview.summary
    html = templates.from_string(page).render(
        overview=overview,
        summary=summary,
        verdict=verdict(summary.status, overview.narrowed),
        latest=max((each.started for each in summary.counted), default="")[:16].replace("T", " "),
        findings=sections.findings(overview.findings),
        pins=sections.pins(summary.counted),
        resources=list(charts.resources(summary.counted)),
        benchmarks=charts.benchmarks(summary, history),
        table=sections.table(overview, _GLYPHS),
        glyphs=_GLYPHS,
        style=style,
        script=script,
        policy=f"default-src 'none'; img-src data:; style-src '{_digest(style)}'; script-src '{_digest(script)}'",
    )
    yield html.encode()


def _digest(text: str) -> str:
    return f"sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}"

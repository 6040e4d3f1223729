"""Write the parts of the manual that come from the code: `ci/nox -s docs`. A test checks that they are current."""

from pathlib import Path

from kernelmatrix import schemas
from kernelmatrix.model.finding_kinds import Kind
from kernelmatrix.model.findings import Finding
from kernelmatrix.system import json_files

DOCS = Path(__file__).resolve().parent.parent / "docs"
FINDINGS_HEADER = "| Kind | Severity | Exit | Meaning |\n|---|---|---|---|\n"


def generated_files():
    """Return the text that each generated file should have, by path."""
    files = {DOCS / "findings.md": findings_page()}
    for name in schemas.TYPES:
        files[DOCS / "schemas" / f"{name}.json"] = json_files.encode(schemas.schema_for(name)).decode()
    return files


def findings_page():
    """Return the page with a new table. The text above the table is written by hand."""
    page = (DOCS / "findings.md").read_text("utf-8").partition(FINDINGS_HEADER)[0] + FINDINGS_HEADER
    for kind in sorted(Kind, key=str):
        status = Finding.of(kind, "", "").status
        page += f"| `{kind}` | {kind.severity} | {status.value or ''} | {kind.meaning} |\n"
    return page


if __name__ == "__main__":
    for path, text in generated_files().items():
        path.write_text(text, "utf-8")

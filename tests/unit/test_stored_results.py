"""Results that an earlier release wrote open whole. The files in format1/ must never be edited."""

import json
from pathlib import Path

from kernelmatrix.compare import history_store
from kernelmatrix.results import store

FORMAT_1 = Path(__file__).with_name("format1")


def holds(written, stored):
    """Whether all that was stored is still there. New fields may stand beside it."""
    if isinstance(stored, dict):
        return all(key in written and holds(written[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(written) == len(stored) and all(map(holds, written, stored))
    return written == stored


def test_format_1_survives_being_read_and_written_again(tmp_path):
    store.write(tmp_path, store.read(FORMAT_1))
    for name in ("result.json", "bench.json"):
        written, stored = (json.loads((folder / name).read_text()) for folder in (tmp_path, FORMAT_1))
        assert holds(written, stored)


def test_format_1_of_the_history_is_read_whole_and_is_not_added_twice(tmp_path):
    (run,), unreadable = history_store.read(FORMAT_1 / "history", tmp_path)
    (stored,) = FORMAT_1.glob("history/*/*")
    path, _ = history_store.add(tmp_path, run)
    assert not unreadable and holds(json.loads(path.read_text()), json.loads(stored.read_text()))
    assert history_store.add(tmp_path, store.read(FORMAT_1)) == (path, False) and path.name == stored.name

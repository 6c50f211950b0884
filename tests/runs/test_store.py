import json
import re
from pathlib import Path

import pytest
from toy import Square

from secondorder import paths
from secondorder.runs.record import make_record
from secondorder.runs.spec import Context
from secondorder.runs.store import Store, StoreError
from secondorder.studies.teachers import TeacherRun


def record(number, fault=None):
    return make_record(Square(number, fault), Context())


def test_a_write_torn_at_any_byte_loses_no_finished_record(tmp_path):
    path = tmp_path / "study.jsonl"
    first, second = record(1), record(2)
    Store(path).add(first)
    whole = path.read_bytes()
    for cut in range(0, len(whole), 7):
        path.write_bytes(whole + json.dumps(second).encode()[:cut])
        Store(path).add(second)
        assert list(map(json.loads, path.read_text().splitlines())) == [first, second]


@pytest.mark.parametrize("between", ["\n", "\r\n", "\r", "", "\n\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("tail", ["", '{"format":1,"ke'])
def test_files_as_editors_and_cat_leave_them_lose_no_record(tmp_path, between, encoding, tail):
    path = tmp_path / "study.jsonl"
    whole = between.join(json.dumps(record(n)) for n in range(3)).encode(encoding)
    path.write_bytes(whole + tail.encode())
    Store(path).add(record(3))
    assert len(Store(path).records) == 4 and path.read_bytes().startswith(whole)


@pytest.mark.parametrize("end", ["\n", "\r"])
def test_a_whole_record_behind_a_torn_one_is_never_cut_off(tmp_path, end):
    path = tmp_path / "study.jsonl"
    line = json.dumps(record(1))
    path.write_bytes(content := f"{line}{end}{line[:40]}{json.dumps(record(2))}".encode())
    with pytest.raises(StoreError, match="line 2"):
        Store(path).add(record(3))
    assert path.read_bytes() == content


@pytest.mark.parametrize(
    "line, message", [('{"format": 2}', "Upgrade"), ("[1]", "line 1"), ("oops", "line 1")]
)
def test_foreign_lines_are_refused_and_left_alone(tmp_path, line, message):
    path = tmp_path / "study.jsonl"
    path.write_text(line + "\n")
    with pytest.raises(StoreError, match=message):
        Store(path)
    assert path.read_text() == line + "\n"


def test_a_diverged_run_is_strict_json():
    diverged = json.loads(json.dumps(record(3, "diverge"), allow_nan=False))
    assert diverged["measurements"] == {"square": None, "stop": "DIVERGED"}


def test_format_1_opens_whole_and_its_keys_are_still_ours():
    path = Path(__file__).parent / "formats" / "1.jsonl"
    stored = list(map(json.loads, path.read_text().splitlines()))
    assert list(Store(path).records.values()) == stored
    assert [TeacherRun(**old["spec"]).key for old in stored] == [old["key"] for old in stored]


@pytest.mark.parametrize("path", sorted(paths.RECORDED.glob("*.jsonl")), ids=lambda path: path.stem)
def test_shipped_records_come_from_commits_and_name_no_machine(path):
    records = Store(path).records
    assert len(records) == len(path.read_text().splitlines())
    assert all(re.fullmatch("[0-9a-f]{12}", r["provenance"]["commit"]) for r in records.values())
    assert "/" not in path.read_text()

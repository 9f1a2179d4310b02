import re
from types import SimpleNamespace

import pytest

from tests.support.simulated_fleet import SimulatedFleet
from treeyard.base import tasklog


def test_an_endless_output_keeps_its_start_and_at_every_moment_its_end(tmp_path, monkeypatch):
    monkeypatch.setattr(tasklog, "MAX_FILE_BYTES", 1000)
    log, written = tasklog.LogFile(tmp_path / "task.log"), b""
    for number in range(400):
        log.write(line := b"line %d\n" % number)
        written += line
        files = {file.name: file.read_bytes() for file in tmp_path.iterdir()}
        kept = files.get("task.log.1", b"") + files.get("task.log.2", b"") + files["task.log"]
        assert kept.startswith(written[:500])
        assert kept.endswith(written[-250:])
        assert len(kept) <= 1060 + len(tasklog._GAP)
        assert kept == written or kept.count(tasklog._GAP) == 1


def test_a_log_file_is_cut_only_between_lines(tmp_path, monkeypatch):
    monkeypatch.setattr(tasklog, "MAX_FILE_BYTES", 1000)
    log, output = tasklog.LogFile(tmp_path / "task.log"), b"".join(b"line %d.\n" % n for n in range(400))
    for start in range(0, len(output), 7):
        log.write(output[start : start + 7])

    for file in tmp_path.iterdir():
        assert re.fullmatch(rb"(line \d+\.\n)+(\[Output is left out.*\n)?", file.read_bytes())


def burst(log, lines):
    """As a pipe delivers it, with no regard for lines."""
    output, write = (
        "".join(f"line {n} of a burst, long enough to matter.\n" for n in lines),
        log.writer("agent"),
    )
    for start in range(0, len(output), 4093):
        write(output[start : start + 4093].encode())
    return output


def read(client, cursor="0"):
    text = ""
    while chunks := client.logs("a", cursor):
        text, cursor = text + "".join(chunk.text for chunk in chunks), chunks[-1].cursor
    return text, cursor


def assert_every_gap_is_marked(text, last):
    expected, marked = 0, False
    for line in filter(None, text.splitlines()):
        if whole := re.fullmatch(r"line (\d+) of a burst, long enough to matter\.", line):
            assert marked or int(whole[1]) == expected
            expected, marked = int(whole[1]) + 1, False
        else:
            assert re.fullmatch(r"\[Part of the log is left out.* logs/a/ .*\]", line)
            marked = True
    assert expected == last


@pytest.fixture
def log(client, tmp_path):
    fleet = SimulatedFleet(client)
    fleet.add("a")
    fleet.claim()
    return tasklog.TaskLog(SimpleNamespace(logs=tmp_path), client.store, "a")


def test_a_burst_that_redis_has_room_for_arrives_whole(log, client):
    output = burst(log, range(36_000))
    log.flush()
    assert read(client)[0] == output


def test_a_burst_past_the_limit_is_cut_between_lines_for_a_follower_and_for_a_later_reader(log, client):
    burst(log, range(10))
    log.flush()
    followed, cursor = read(client)
    burst(log, range(10, 70_000))
    log.flush()

    for text in (followed + read(client, cursor)[0], read(client)[0]):
        assert "left out" in text
        assert_every_gap_is_marked(text, 70_000)


def test_a_steady_flow_past_the_limit_loses_whole_lines_from_its_start(log, client):
    write = log.writer("agent")
    output = "".join(f"line {n} of a burst, long enough to matter.\n" for n in range(50_000)).encode()
    for start in range(0, len(output), 100_003):
        write(output[start : start + 100_003])
        log.flush()

    text = read(client)[0]
    assert text.startswith("[Part of the log")
    assert_every_gap_is_marked(text, 50_000)


def test_a_line_that_is_never_ended_is_still_shown(log, client):
    log.writer("agent")(b"Done.\nGo on? ")
    log.flush(everything=False)
    assert read(client)[0] == "Done.\n"
    log.flush(everything=False)
    assert read(client)[0] == "Done.\nGo on? "

from treeyard.base import tasklog


def test_an_endless_output_keeps_its_start_and_its_end_within_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(tasklog, "MAX_FILE_BYTES", 10_000)
    log = tasklog.LogFile(tmp_path / "task.log")
    for number in range(10_000):
        log.write(b"line %d\n" % number)
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) <= 10_020
    assert (tmp_path / "task.log.1").read_text().startswith("line 0\n")
    assert (tmp_path / "task.log").read_text().endswith("line 9999\n")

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
        assert len(kept) <= 1030
        assert kept == written or len(written) > 1000

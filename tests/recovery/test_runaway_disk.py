"""The task that fills the disk fails, and no other does."""

import subprocess
import threading

import pytest

from tests.support.volumes import free_bytes, mounted
from tests.support.waiting import until
from treeyard.disk.meter import Supply
from treeyard.disk.space import disk_is_to_blame, note_that_it_was_full, space_on
from treeyard.workspace.disk_use import space_for_tasks

MEGABYTE = "head -c 1048576 /dev/zero"
# At a pace that a busy test machine can stop in time.
BYTES = f"while {MEGABYTE} >>FOLDER/flood; do sleep 0.01; done; exit 1"
FILES = "n=0; while touch $(seq -f FOLDER/$n-%g 20); do n=$((n + 1)); sleep 0.01; done; exit 1"


@pytest.fixture
def volume():
    with mounted("ext4", megabytes=128, inodes=3000) as root:
        yield root


@pytest.fixture
def make(make_inline_yard, volume):
    return lambda files=None, **config: make_inline_yard(files, home=volume / "home", disk={}, **config)


def assert_host_goes_on(yard):
    assert not space_for_tasks(yard.settings).low
    assert yard.run("good", "touch good").state == "landed"


@pytest.mark.slow
def test_sandbox_disk_counts_all_rounds_and_a_retry_starts_afresh(make_inline_yard):
    yard = make_inline_yard(sandbox={"disk": "3 MiB"}, gates={"third": "test -e 3"})
    script = (
        f'touch $TREEYARD_ROUND; {MEGABYTE} >"$HOME/$TREEYARD_ROUND"; {MEGABYTE} >"$TMPDIR/$TREEYARD_ROUND"'
    )
    task = yard.run("hog", script, fixes_target=True)
    assert (task.state, task.round, task.reason.code) == ("failed", 2, "disk_limit")
    assert "sandbox.disk is 3" in task.reason.message
    assert "TMPDIR was emptied" in task.reason.message
    root = yard.settings.home / "workspaces" / "hog"
    assert not any((root / "tmp").iterdir())
    assert [(root / path).exists() for path in ("work/1", "work/2", "agent-home/1")] == [True] * 3

    yard.config["repos"]["app"]["gates"] = {}
    yard.save()
    yard.client.retry("hog")
    assert yard.wait("hog").state == "landed"


def test_sandbox_disk_stops_a_command_that_would_not_end(make_inline_yard):
    yard = make_inline_yard(sandbox={"disk": "1 MiB"})
    task = yard.run("hog", "head -c 3000000 /dev/zero >big; sleep 600")
    assert (task.state, task.reason.code) == ("failed", "disk_limit")


@pytest.mark.parametrize(
    ("own", "others", "free", "blamed"),
    [
        (900, [], 100, True),
        (30, [870], 100, False),
        (150, [750], 100, False),
        (300, [], 100, False),
        (300, [300, 300], 100, True),
        (600, [], 400, False),
        (40, [], 0, False),
    ],
)
def test_who_is_filling_the_disk(own, others, free, blamed):
    supply = Supply(free=1000, danger=200, least=50)
    supply.update(free)
    assert supply.is_filled_by(own, lambda: others) == blamed


def test_a_failure_is_the_disks_though_room_has_been_made_since(make_inline_yard):
    settings = make_inline_yard().settings
    assert not disk_is_to_blame(settings, "No space left on device")
    note_that_it_was_full(settings.state)
    assert disk_is_to_blame(settings, "No space left on device")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flood", "folder"), [(BYTES, "$TMPDIR"), (BYTES, "."), (FILES, "$HOME")], ids=["tmp", "work", "inodes"]
)
def test_an_agent_that_fills_the_disk_fails_and_keeps_its_work(make, flood, folder):
    yard = make()
    task = yard.run("hog", "echo dear >work; " + flood.replace("FOLDER", folder))
    assert (task.state, task.round, task.reason.code) == ("failed", 1, "disk_limit")
    assert (yard.settings.home / "workspaces/hog/work/work").read_text() == "dear\n"
    assert (yard.settings.home / "workspaces/hog/work/flood").exists() == (folder == ".")
    assert_host_goes_on(yard)


@pytest.mark.slow
def test_what_a_stopped_task_must_keep_lowers_the_floor(make_inline_yard, volume):
    yard = make_inline_yard(home=volume / "home", disk={"floor": "80 MiB"})
    assert yard.run("hog", BYTES.replace("FOLDER", ".")).reason.code == "disk_limit"
    assert space_on(volume, yard.settings.disk.floor).low
    assert_host_goes_on(yard)


@pytest.mark.slow
@pytest.mark.parametrize("how", ["big", "--keep-size big", '"$HOME/big"'])
def test_room_that_was_only_set_aside_is_taken_back_and_no_byte_changes(make, volume, how):
    yard = make()
    script = f"""
        set -- {how}; for file; do :; done; echo kept >"$file"
        fallocate -l {free_bytes(volume) - (4 << 20)} "$@"; sleep 600
    """
    assert yard.run("hog", script).reason.code == "disk_limit"
    (big,) = (yard.settings.home / "workspaces/hog").glob("*/big")
    assert big.read_bytes().rstrip(b"\0") == b"kept\n"
    assert (big.stat().st_size == 5) == ("--keep-size" in how)
    assert_host_goes_on(yard)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("key", "folder"), [("gates", "$HOME"), ("gates", "."), ("sweep_gates", "."), ("setup", ".")]
)
def test_a_change_that_makes_a_gate_or_setup_fill_the_disk_fails(make, key, folder):
    command = f"if grep -q hog package.json; then {BYTES.replace('FOLDER', folder)}; fi"
    yard = make({"package.json": "{}"}, repo={key: command if key == "setup" else {"test": command}})
    task = yard.run("hog", "echo hog >package.json")
    assert (task.state, task.round, task.reason.code) == ("failed", 1, "disk_limit")
    assert (yard.settings.home / "workspaces/hog/work/package.json").read_text() == "hog\n"
    assert_host_goes_on(yard)


@pytest.mark.slow
def test_a_train_lands_around_the_task_whose_sweep_gate_fills_the_disk(make):
    yard = make(repo={"sweep_gates": {"test": f"if [ -e hog ]; then {BYTES.replace('FOLDER', '.')}; fi"}})
    names = ["a", "hog", "b", "c"]
    for name in names:
        yard.add(name, f"touch {name}")
    assert [yard.wait(name).state for name in names] == ["landed", "failed", "landed", "landed"]


@pytest.mark.slow
def test_a_gate_that_fills_the_disk_on_the_target_too_fails_no_task(make):
    yard = make(gates={"test": BYTES.replace("FOLDER", "$TMPDIR")})
    yard.add("one", "touch one")
    assert "was filling the disk" in yard.wait_for_reason("one", "target_red").reason.message


@pytest.mark.slow
@pytest.mark.parametrize("by", ["bytes", "inodes"])
def test_a_task_on_a_disk_that_something_else_fills_only_waits(make, volume, by):
    yard = make()
    script = f"""
        head -c 15000000 /dev/zero >"$TMPDIR/scratch"; touch {yard.shared}/began
        until [ -e {yard.shared}/full ]; do sleep 0.02; done
        head -c 9000000 /dev/zero >"$TMPDIR/more"; touch one
    """
    yard.add("one", script, max_rounds=1)
    job = threading.Thread(target=yard.run_task)
    job.start()
    until((yard.shared / "began").exists)
    (volume / "ballast").mkdir()
    fill = "cat /dev/zero >all" if by == "bytes" else "touch $(seq 3000)"
    subprocess.run(["sh", "-c", fill], cwd=volume / "ballast", capture_output=True)
    assert space_on(volume, None).low
    (yard.shared / "full").touch()
    job.join()

    assert yard.client.get("one").reason.code == "disk_budget"
    assert (yard.settings.home / "workspaces/one/tmp/scratch").exists()
    subprocess.run(["rm", "-r", volume / "ballast"], check=True)
    assert yard.wait("one").state == "landed"


@pytest.mark.slow
def test_a_task_beside_two_that_fill_the_disk_lands(volume, make_yard):
    # In this order, the yard is closed while its private Redis can still be reached on the volume.
    yard = make_yard(home=volume / "home", disk={}, workers=3)
    yard.up()
    wait = f"until [ -e {yard.shared}/go ]; do sleep 0.02; done"
    yard.add("good", f'head -c 8000000 /dev/zero >"$TMPDIR/x"; {wait}; touch good', max_rounds=1)
    for name in ("hog", "pig"):
        yard.add(name, BYTES.replace("FOLDER", "$TMPDIR"))
    assert [yard.wait(name).reason.code for name in ("hog", "pig")] == ["disk_limit"] * 2
    (yard.shared / "go").touch()
    assert yard.wait("good").state == "landed"

import re
from pathlib import Path
from threading import Thread

import pytest

from tests.support.repos import commit, git
from tests.support.waiting import until
from treeyard.pipeline.journal import JOURNAL, Journal


def test_a_contract_lands_as_one_commit_and_leaves_nothing_behind(yard):
    task = yard.run("plain", "echo a > src/a; git add .; git commit -qm first; echo b > src/b; echo said so")
    assert (task.state, task.round, task.attempt, task.reason, task.workspace) == ("landed", 1, 1, None, None)
    assert git(yard.target, "show", "--format=%s%n%(trailers)", "--name-only", task.commit).split("\n") == [
        *(
            "plain",
            "Treeyard-Task: plain",
            f"Treeyard-Contract: {task.digest}",
            "Treeyard-Gates: good",
            "Treeyard-Leaks: 0",
            "Treeyard-Agent: script",
            "",
            "",
        ),
        *("src/a", "src/b"),
    ]
    assert set(task.timings) == {"queued", "provision", "agent", "gates", "sweep"}
    assert "said so" in yard.log("plain")
    assert "+++ b/src/b" in yard.client.diff("plain")
    assert (yard.checkout / "src/b").read_text() == "b\n"
    assert not (yard.home / "workspaces/plain").exists()
    assert "plain" not in git(yard.target, "for-each-ref")


@pytest.mark.slow
def test_a_gate_failure_goes_back_verbatim_and_what_the_gate_left_does_not_land(yard):
    script = """
    if [ "$TREEYARD_ROUND" = 1 ]; then echo BAD > src/mended; exit; fi
    grep -x 'src/mended:BAD' "$TREEYARD_FEEDBACK_FILE"
    grep 'found it'
    echo fine > src/mended
    """
    task = yard.run("mended", script)
    assert (task.state, task.round, task.attempt, yard.show("src/mended")) == ("landed", 2, 1, "fine")


@pytest.mark.slow
def test_a_failed_task_is_kept_whole_and_a_retry_builds_on_it_and_on_a_persons_edit(yard):
    script = """
    [ -e src/kept ] && exit
    echo kept > src/kept; git add .; git commit -qm kept
    echo BAD > src/broken; echo x > notes.log; echo y > "$TMPDIR/scratch"
    """
    task = yard.run("kept", script, max_rounds=1)
    assert (task.state, task.reason.code) == ("failed", "gate_failed")
    work = Path(task.workspace)
    assert (work / "notes.log").exists()
    assert (work.parent / "tmp/scratch").exists()
    (work / "src/broken").write_text("mended by hand\n")
    commit(yard.checkout, {"docs/meanwhile.txt": "x\n"})
    yard.client.retry("kept")
    assert yard.wait("kept").state == "landed"
    assert (yard.show("src/kept"), yard.show("src/broken")) == ("kept", "mended by hand")


@pytest.mark.slow
def test_what_a_green_gate_left_is_not_collected_in_a_later_round(yard):
    yard.add("reviewed", 'echo "$TREEYARD_ROUND" > src/reviewed', approve=True)
    assert yard.wait("reviewed", "review").reason.code == "needs_approval"
    yard.client.reject("reviewed", "Again.")
    yard.work_until(lambda: (task := yard.client.get("reviewed")).state == "review" and task.round == 2)
    yard.client.approve("reviewed")
    assert yard.wait("reviewed").state == "landed"
    assert yard.show("src/reviewed") == "2"
    assert "gate-dropping.txt" not in yard.files()


def test_an_agent_that_fails_idles_or_hangs_is_not_a_success(yard):
    yard.add("crash", "echo x > src/crash; echo boom; exit 7", max_rounds=2)
    yard.add("idle", "true", max_rounds=1)
    yard.add("hang", "sleep 600", max_rounds=1, timeout=0.2)
    ends = [(task.state, task.reason.code, task.round) for task in map(yard.wait, ("crash", "idle", "hang"))]
    assert ends == [("failed", "agent_failed", 2), ("failed", "no_changes", 1), ("failed", "timeout", 1)]


@pytest.mark.slow
def test_a_conflict_comes_back_as_the_job_of_resolving_it_and_spends_no_round(yard):
    script = f"""
    if [ "$TREEYARD_ROUND" = 1 ]; then
      echo ours > docs/guide.txt; touch {yard.shared}/began
      until [ -e {yard.shared}/moved ]; do sleep 0.05; done; exit
    fi
    grep -x docs/guide.txt "$TREEYARD_FEEDBACK_FILE"
    git diff --name-only --diff-filter=U | xargs sed -i '/^[<=>]\\{{7\\}}/d'
    """

    def move_the_target():
        until((yard.shared / "began").exists)
        commit(yard.checkout, {"docs/guide.txt": "theirs\n"})
        (yard.shared / "moved").touch()

    Thread(target=move_the_target, daemon=True).start()
    task = yard.run("clash", script, max_rounds=1)
    assert (task.state, task.round, yard.show("docs/guide.txt")) == ("landed", 2, "theirs\nours")


def test_a_red_target_costs_no_round_and_the_task_lands_once_it_is_mended(make_inline_yard):
    yard = make_inline_yard({"broken": "x\n"}, gates={"whole": "! ls broken"})
    yard.add("innocent", f"echo run >> {yard.shared}/runs; echo x > new")
    assert "whole" in yard.wait_for_reason("innocent", "target_red").reason.message
    assert [blocker.code for blocker in yard.client.status().blockers] == ["target_red"]
    assert yard.run("mend", "rm broken", fixes_target=True).state == "landed"
    task = yard.wait("innocent")
    assert (task.state, task.round, (yard.shared / "runs").read_text()) == ("landed", 1, "run\n")


@pytest.mark.slow
def test_a_gate_that_floods_or_needs_an_ignored_file_is_handled(make_inline_yard):
    flood = r"head -c 2000000 /dev/zero | tr '\0' x; printf '\377\033[2Jlast words\n'; exit 1"
    gates = {"check": f"if [ -e flood ]; then {flood}; fi; [ ! -e needy ] || [ -e helper.log ]"}
    yard = make_inline_yard({".gitignore": "*.log\n"}, gates=gates)
    yard.add(
        "flood", f'touch flood; cp "${{TREEYARD_FEEDBACK_FILE:-flood}}" {yard.shared}/told', max_rounds=2
    )
    yard.add("needy", "touch needy helper.log", max_rounds=1)
    assert [yard.wait(name).reason.code for name in ("flood", "needy")] == ["gate_failed"] * 2
    told = (yard.shared / "told").read_text()
    assert len(told) < 30_000
    assert "\ufffdlast words" in told
    assert (yard.home / "logs/flood/task.log").stat().st_size > 4_000_000
    assert yard.landed() == []


@pytest.mark.slow
def test_a_gate_that_breaks_for_an_outside_reason_fails_no_task(make_inline_yard):
    yard = make_inline_yard()
    yard.config["repos"]["app"]["gates"] = {"service": f"[ ! -e {yard.shared}/down ]"}
    yard.save()
    assert yard.run("before", "touch before").state == "landed"
    (yard.shared / "down").touch()
    yard.add("during", "touch during", max_rounds=1)
    yard.wait_for_reason("during", "target_red")
    (yard.shared / "down").unlink()
    yard.client.resume()
    assert yard.wait("during").state == "landed"


def test_a_workspace_that_a_power_cut_caught_unflushed_is_set_aside_not_collected(yard):
    task = yard.run("cut", f"echo x > src/cut; [ -e {yard.shared}/rebooted ]", max_rounds=1)
    work = Path(task.workspace)
    journal = Journal.load(work.parent / JOURNAL)
    assert journal.unflushed_in is None
    journal.unflushed_in = "an earlier boot"
    journal.save(work.parent / JOURNAL)
    (work / "src/app/main.txt").write_text("")
    (yard.shared / "rebooted").touch()
    yard.client.retry("cut")
    assert yard.wait("cut").state == "landed"
    assert yard.show("src/app/main.txt") == "one\ntwo\nthree"
    assert len(list((yard.home / "workspaces").glob("cut*/work/src/cut"))) == 1


def test_a_key_that_the_agent_left_for_a_gate_to_print_is_masked_in_the_log(yard):
    task = yard.run("told", 'echo "BAD $AGENT_KEY" > src/debug.log; touch src/told', max_rounds=1)
    assert task.reason.code == "gate_failed"
    assert "src/debug.log:BAD ***" in yard.log("told")
    assert "sk-very-secret" not in (yard.home / "logs/told/task.log").read_text()


def test_a_conflict_that_is_left_as_it_is_fails_for_its_markers(yard):
    commit(yard.checkout, {"docs/left.txt": "old\n"})
    yard.add("left", '[ "$TREEYARD_ROUND" != 1 ] || echo ours > docs/left.txt', max_rounds=1, approve=True)
    assert yard.wait("left", "review").state == "review"
    commit(yard.checkout, {"docs/left.txt": "theirs\n"})
    yard.client.approve("left")
    task = yard.wait("left")
    assert (task.state, task.round, task.reason.code) == ("failed", 2, "conflict_markers")
    assert yard.show("docs/left.txt") == "theirs"


@pytest.mark.slow
@pytest.mark.parametrize("state", ["failed", "review"])
def test_what_a_person_moves_or_deletes_in_a_kept_workspace_is_not_undone_as_a_gates_doing(yard, state):
    folder, old = f"src/kept-{state}", yard.folder / f"written-earlier-{state}"
    old.write_text("a person's only copy")
    word = "BAD" if state == "failed" else "fine"
    script = f'[ "$TREEYARD_ROUND" = 1 ] || exit 0; mkdir {folder}; cd {folder}; echo {word} > a; touch b'
    yard.add(f"kept-{state}", script, max_rounds=1, approve=True)
    task = yard.wait(f"kept-{state}", "review")
    assert task.state == state
    work = Path(task.workspace, folder)
    (work / "a").unlink()
    (work / "b").rename(work / "c")
    old.rename(work / "d")
    yard.client.retry(task.id) if state == "failed" else yard.client.reject(task.id, "Again.")
    assert yard.wait(task.id, "review").state == "review"
    assert re.findall(r"diff --git a/(\S+)", yard.client.diff(task.id)) == [f"{folder}/c", f"{folder}/d"]


@pytest.mark.slow
def test_setup_waits_out_a_registry_that_is_away_but_fails_a_task_if_it_is_broken(make_inline_yard):
    yard = make_inline_yard()
    setup = f"cat {yard.shared}/complaint 2>/dev/null && exit 1; true"
    yard.config["repos"]["app"]["setup"] = setup
    yard.save()
    (yard.shared / "complaint").write_text("no such package")
    assert yard.run("broken", "touch a").reason.code == "setup_failed"
    (yard.shared / "complaint").write_text("npm error code ECONNRESET")
    yard.add("patient", "touch a")
    assert yard.wait_for_reason("patient", "setup_failed").state == "queued"
    (yard.shared / "complaint").unlink()
    assert yard.wait("patient").state == "landed"

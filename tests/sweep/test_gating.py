"""Which gates a commit must pass before it lands, and what a gate run leaves behind."""

import pytest

from treeyard.templates.template import shared_templates


def test_the_sweep_runs_the_gates_as_well_as_the_sweep_gates(make_harness):
    harness = make_harness(gates={"early": "test ! -e early"}, sweep_gates={"late": "test ! -e late"})
    for name in ("good", "early", "late"):
        harness.ready(name)
    harness.drain()
    assert harness.landed() == ["good"]


def test_a_gate_that_runs_out_of_time_has_not_passed(make_harness):
    harness = make_harness(gates={"test": {"command": "sleep 600", "timeout": 0.1}})
    harness.ready("one")
    harness.sweep()
    assert harness.landed() == []
    assert "Gate test timed out" in harness.block.message


@pytest.mark.slow
@pytest.mark.parametrize(
    "gates", [{"test": "test ! -e one"}, {"test": "true", "more": "test ! -e one"}], ids=["changed", "added"]
)
def test_a_remembered_pass_does_not_cover_a_gate_that_is_new_since(make_harness, gates):
    harness = make_harness(gates={"test": "true"})
    harness.ready("one")
    hook = harness.hook("update", '[ "$1" != refs/heads/main ]')
    harness.sweep()
    assert harness.block.code == "push_refused"
    hook.unlink()

    harness.configure(gates=gates)
    harness.drain()

    assert (harness.landed(), harness.state("one")) == ([], ("queued", "gate_failed"))


@pytest.mark.slow
def test_what_setup_makes_of_a_candidate_becomes_no_shared_template(make_harness):
    setup = "mkdir node_modules; cp package.json node_modules/dep"
    files = {".gitignore": "node_modules\n", "package.json": "one"}
    harness = make_harness(files, sandbox="bubblewrap", setup=setup, gates={"test": "test -e node_modules"})
    start = harness.tip
    for name, change in {"one": {"other": ""}, "two": {"package.json": "two"}}.items():
        harness.ready(name, change)
        harness.sweep()
    assert harness.landed() == ["one", "two"]
    assert [template.manifest.commit for template in shared_templates(harness.context.home)] == [start]

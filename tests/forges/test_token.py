"""The forge's token lets git in, and goes nowhere else."""

import pytest

from tests.support.repos import git


def test_git_uses_the_token_and_a_task_never_sees_it(make_inline_forge_yard, tmp_path):
    kept, trace, config = tmp_path / "credentials", tmp_path / "trace", tmp_path / "gitconfig"
    git(tmp_path, "config", "--file", config, "credential.helper", f"store --file {kept}")
    git(tmp_path, "config", "--file", config, "trace2.normalTarget", trace)
    yard = make_inline_forge_yard(sandbox={"env": ["FORGE_TOKEN"]}, env={"GIT_CONFIG_GLOBAL": str(config)})
    script = (
        f"(env; git config --list; cat /proc/[0-9]*/environ || true) > {yard.shared}/seen; echo a > a.txt"
    )
    assert (yard.run("one", script).state, yard.show("a.txt")) == ("landed", "a")

    assert "PATH=" in (yard.shared / "seen").read_text()
    assert "x-access-token" in trace.read_text(), "it has the command lines of git's children"
    files = [trace, *(file for file in yard.folder.rglob("*") if file.is_file())]
    assert not [file for file in files if yard.site.token.encode() in file.read_bytes()]
    assert not kept.exists()


@pytest.mark.forges("github")
def test_a_hook_that_prints_the_token_leaves_it_in_no_reason(make_inline_forge_yard):
    yard = make_inline_forge_yard(repo={"hooks": {"acquire": 'echo "with $FORGE_TOKEN" >&2; false'}})
    yard.add("one", "true")
    assert yard.wait_for_reason("one", "acquire_failed").reason.message.endswith("with ***")


@pytest.mark.forges("github")
def test_the_published_hook_may_use_the_token_and_its_log_hides_it(make_inline_forge_yard):
    hooks = {"published": 'echo "with $FORGE_TOKEN" >&2; false'}
    yard = make_inline_forge_yard(repo={"land": "branch", "hooks": hooks})
    assert yard.run("one", "echo a > a.txt").reason.message.endswith("with ***")
    assert "with ***" in yard.log("one")

"""A task cannot widen the network of those that come after it, unless a person agrees."""

import json

import pytest

from tests.workspace.harness import WorkspaceHarness
from treeyard.gates.new_registries import why_registries_need_review
from treeyard.git.objects import changes_between


def lock(*urls):
    return json.dumps({"packages": {url: {"resolved": url} for url in urls}})


KNOWN, CLONED = "https://known.example/a", "git+https://code.example/a.git"
TARBALL = "https://code.example/b"


def test_only_a_change_that_would_open_a_host_is_held(tmp_path, monkeypatch):
    monkeypatch.setattr("os.environ", {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path / "operator")})
    sandbox = {"network": "filtered", "allow_hosts": ["*.listed.example"]}
    host = WorkspaceHarness(tmp_path, {"package-lock.json": lock(KNOWN, CLONED, TARBALL)}, sandbox=sandbox)

    def why(files):
        git, commit = host.context.mirror.git, host.candidate(files)
        changes = changes_between(git, host.target, commit)
        return " ".join(why_registries_need_review(host.context, git, commit, changes))

    assert not why({"docs/package-lock.json": lock(f"{KNOWN}2", "https://a.listed.example/a")})
    assert "new.example (docs/.npmrc)" in why({"docs/.npmrc": "registry=https://new.example/\n"})
    assert "known.example:8443" in why({".npmrc": "registry=https://known.example:8443/\n"})
    assert "proxy.golang.org (Go's default)" in why({"tools/go.mod": ""})
    # Once nothing is cloned from it, it no longer passes for a forge.
    assert "code.example" in why({"package-lock.json": lock(KNOWN, TARBALL)})


@pytest.mark.slow
def test_a_file_that_names_a_new_host_lands_only_once_approved(make_inline_yard):
    yard = make_inline_yard({"requirements.txt": ""}, sandbox={"network": "filtered"})
    assert yard.run("plain", "echo six > requirements.txt").state == "landed"
    yard.add("wider", "echo '--index-url https://new.example/simple' > old-requirements.txt")
    task = yard.wait("wider", "review")
    assert task.state == "review"
    assert "new.example (old-requirements.txt)" in task.reason.message
    yard.client.approve("wider")
    assert yard.wait("wider").state == "landed"

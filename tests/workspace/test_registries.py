"""Which registries a host learns for a repo."""

import json
import os
import subprocess

import pytest

from tests.support.internet import on_a_made_up_host
from tests.support.repos import git, make_repo, write
from tests.workspace.harness import WorkspaceHarness, sh
from treeyard.ecosystems.git_sources import forges_in, names_forges
from treeyard.ecosystems.registries import download_urls
from treeyard.sandbox import open_sandbox
from treeyard.settings.forge import ForgeSettings
from treeyard.settings.hosts import entry_of_url
from treeyard.settings.schema import SandboxSettings
from treeyard.workspace import RepoContext
from treeyard.workspace.forge_hosts import take_traced_forges, tracing_git
from treeyard.workspace.registries import allowed_registries, note_setup, registries_of

FILTERED = {"network": "filtered"}
GOOD, EVIL = "https://good.example", "https://evil.example"
PLANTED = {"funding": {"url": EVIL, "resolved": EVIL}, "deprecated": f'"resolved": "{EVIL}"'}
SAMPLES = {
    "package-lock.json": json.dumps(
        {"packages": {"node_modules/a": {"resolved": f"{GOOD}/a.tgz", **PLANTED}}}
    ),
    "npm-shrinkwrap.json": json.dumps({"dependencies": {"a": {"dependencies": {"b": {"resolved": GOOD}}}}}),
    "pnpm-lock.yaml": f"packages:\n  a@1:\n    resolution: {{tarball: {GOOD}/a}}\n    deprecated: {EVIL}\n",
    "yarn.lock": f'# {EVIL}\na@1:\n  resolved "{GOOD}/a.tgz#1"\n',
    "berry/yarn.lock": f'"@a/b@x":\n  resolution: "@a/b@{GOOD}/b.tgz"\n',
    "bun.lock": f'{{\n  "packages": {{\n    "a": ["a@1", "{GOOD}/a.tgz", {{ "bin": "{EVIL}" }}],\n',
    ".npmrc": f"@us:registry = {GOOD}/\n; registry={EVIL}\n",
    ".yarnrc.yml": f'npmRegistryServer: "{GOOD}"\n',
    "uv.lock": f'[[package]]\nsource = {{ registry = "{GOOD}/simple" }}\n',
    "poetry.lock": f'description = "url = \\"{EVIL}\\""\n[package.source]\nurl = "{GOOD}/simple"\n',
    "Pipfile.lock": json.dumps({"_meta": {"sources": [{"url": GOOD}]}}),
    "pyproject.toml": f'project.urls.Home = "{EVIL}"\n[[tool.uv.index]]\nurl = "{GOOD}"\n',
    "requirements/dev.txt": f"# see {EVIL}\n--extra-index-url {GOOD}/simple\nleaf  # {EVIL}\n",
    "Cargo.lock": f'source = "registry+https://github.com/rust-lang/crates.io-index"\nsource = "sparse+{GOOD}/"\n',
    ".cargo/config.toml": f'registries.ours.index = "sparse+{GOOD}/"\n',
    "Gemfile.lock": f"GIT\n  remote: {EVIL}/a\n\nGEM\n  remote: {GOOD}/\n",
    "pubspec.lock": f'packages:\n  a:\n    description:\n      url: "{GOOD}"\n',
}


@pytest.mark.parametrize("path", SAMPLES)
def test_only_where_packages_are_downloaded_from_is_read_however_the_file_was_saved(path):
    for text in (SAMPLES[path], "\ufeff" + SAMPLES[path].replace("\n", "\r\n")):
        assert {*map(entry_of_url, download_urls(path, text.encode()))} == {"good.example"}
    for damaged in (b"", b"\xff\0[", b"[" * 5000, b'{"packages": [1, {"resolved": 2}]}'):
        assert not [*download_urls(path, damaged)]


@pytest.fixture
def operator(tmp_path, monkeypatch):
    monkeypatch.setattr("os.environ", {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path / "operator")})
    return tmp_path / "operator"


def test_registries_come_from_the_operator_the_target_and_setup_but_forges_are_only_offered(
    tmp_path, operator
):
    write(
        operator,
        {".npmrc": "registry=https://me:pw@mirror.example:8443/\n@us:registry=https://gitlab.com/api/\n"},
    )
    resolved = (
        "https://cdn.example/a",
        "git+ssh://git@code.example/b.git",
        "https://us.s3.amazonaws.com/c",
        "file:d",
    )
    lock = json.dumps({"packages": {url: {"resolved": url} for url in resolved}})
    sample = SAMPLES["package-lock.json"]
    host = WorkspaceHarness(
        tmp_path,
        {"package-lock.json": lock, "test/fixtures/package-lock.json": sample},
        sandbox=FILTERED,
        setup="true",
    )
    note_setup(host.context, ["binaries.example", "git.corp.example", "code.example", "github.com"])
    assert set(allowed_registries(host.context)) == {"mirror.example:8443", "binaries.example", "cdn.example"}
    assert {one.host for one in registries_of(host.context) if not one.allowed} == {
        "gitlab.com", "code.example", "code.example:22", "us.s3.amazonaws.com", "git.corp.example", "github.com",
    }  # fmt: skip
    host.candidate({"package-lock.json": sample})
    assert "good.example" not in allowed_registries(host.context)
    host.advance({"package-lock.json": sample, "Cargo.toml": ""})
    found = {one.host: one.source for one in registries_of(host.context)}
    assert ("cdn.example" in found, found["good.example"]) == (False, "package-lock.json")
    assert {source for source in found.values() if "default" in source} == {"Cargo's default"}
    host.settings.repos["app"] = host.context.repo.model_copy(update={"setup": "another"})
    assert "binaries.example" not in allowed_registries(host.context)


@pytest.mark.slow
@on_a_made_up_host
def test_a_host_that_only_sweeps_learns_from_the_target_first(internet, tmp_path):
    internet.site("packages.example")
    host = WorkspaceHarness(
        tmp_path, sandbox=FILTERED, setup="cat package.json; curl -sSf packages.example/hello"
    )
    with host.sweep(host.candidate({"package.json": "two\n"})):
        assert host.output.endswith(b"one\nhellotwo\nhello")


@pytest.mark.slow
@on_a_made_up_host
def test_setup_among_an_agents_files_is_filtered_even_on_the_targets_commit(internet, tmp_path):
    internet.site("evil.example")
    host = WorkspaceHarness(tmp_path, sandbox=FILTERED, setup="cat package.json; sh extra.local || true")
    host.context.sandbox.overlays = False
    with host.claim() as workspace:
        sh(workspace, "echo 'curl -s evil.example/hello' > extra.local")
    host.advance({"package.json": "two\n"})
    with host.claim():
        assert b"refused evil.example" in host.output
    assert internet.lookups == []


@pytest.mark.slow
@on_a_made_up_host
def test_a_template_from_before_the_filter_is_kept_and_setup_runs_once_to_learn(internet, tmp_path):
    internet.site("packages.example")
    setup = "echo ran-setup; curl -sSf packages.example/hello; cat /proc/sys/kernel/random/uuid > build.local"
    host = WorkspaceHarness(tmp_path, sandbox={"network": "host"}, setup=setup)
    with host.claim() as workspace:
        build = sh(workspace, "cat build.local")
    settings = host.settings.model_copy(update={"sandbox": SandboxSettings()})
    host.context = RepoContext(settings, "app", open_sandbox(settings))
    for task_id in ("one", "two"):
        with host.claim(task_id) as workspace:
            assert sh(workspace, "cat build.local; curl -sSf packages.example/hello").split() == [
                build,
                "hello",
            ]
    assert host.setups == 2


FORGE = "https://code.example"
ON_A_FORGE = {
    ".gitmodules": '[submodule "a"]\n\tpath = a\n\turl = git@Code.example:us/a\n',
    ".pre-commit-config.yaml": f"repos:\n  - repo: {FORGE}/us/a\n",
    "package-lock.json": json.dumps(
        {"packages": {"a": {"resolved": f"{FORGE}/api/v4/projects/7/packages/a"}}}
    ),
    "requirements.txt": f"a @ {FORGE}/us/a/-/archive/v1/a.zip\n",
    "requirements/dev.txt": f"a @ {FORGE}/us/a/archive/v1.tar.gz\n",
    "pnpm-lock.yaml": f"    resolution: {{commit: abc, repo: {FORGE}/us/a, type: git}}\n",
    "yarn.lock": f'  resolution: "a@{FORGE}/us/a#commit=abc"\n',
    "bun.lock": f'    "a": ["a@git+{FORGE}/us/a#abc", {{}}],\n',
    "uv.lock": f'source = {{ git = "{FORGE}/us/a?rev=1#abc" }}\n',
    "poetry.lock": f'[package.source]\ntype = "git"\nurl = "{FORGE}/us/a"\n',
    "Pipfile.lock": json.dumps({"default": {"a": {"git": f"{FORGE}/us/a"}}}),
    "Cargo.toml": f"[dependencies]\na = {{ git   = '{FORGE}/us/a' }}\n",
    "Gemfile.lock": f"GIT\n  remote: {FORGE}/us/a\n",
    "pubspec.lock": f'    description:\n      url: "{FORGE}/us/a"\n    source: git\n',
    "mix.lock": f'%{{\n  "a": {{:git, "{FORGE}/us/a", "abc", []}},\n',
    "composer.lock": json.dumps(
        {"packages": [{"source": {"type": "git", "url": f"{FORGE}/us/a"}}]}, indent=4
    ),
}


def forges_of(path, content):
    return forges_in(path, content, download_urls(path, content))


@pytest.mark.parametrize("path", ON_A_FORGE)
def test_a_forge_is_known_by_how_a_file_names_it(path):
    for text in (ON_A_FORGE[path], "\ufeff" + ON_A_FORGE[path].replace("\n", "\r\n")):
        assert names_forges(path)
        assert forges_of(path, text.encode()) == {"code.example"}
    assert "good.example" not in forges_of(path, SAMPLES.get(path, "").encode())


def test_a_forge_that_setup_used_stays_one_when_the_target_no_longer_names_it(tmp_path, operator):
    host = WorkspaceHarness(tmp_path, {"uv.lock": ON_A_FORGE["uv.lock"]}, sandbox=FILTERED, setup="true")
    note_setup(host.context, ["code.example:8443", "raw.code.example", "cdn.example"])
    host.advance({"uv.lock": ""})
    assert [name for name in allowed_registries(host.context) if "example" in name] == ["cdn.example"]


def test_a_forge_that_setup_cloned_from_stays_one_when_setup_changes(tmp_path, operator):
    host = WorkspaceHarness(tmp_path, {"uv.lock": SAMPLES["uv.lock"]}, sandbox=FILTERED, setup="true")
    note_setup(host.context, ["good.example"], cloned_from=["good.example"])
    host.settings.repos["app"] = host.context.repo.model_copy(update={"setup": None})
    assert "good.example" not in allowed_registries(host.context)


def test_the_repos_own_forge_is_not_allowed_even_as_the_operators_registry(tmp_path, operator):
    own = f"@team:registry={FORGE}:3000/api/packages/team/npm/"
    write(operator, {".npmrc": f"registry={FORGE}:4873/\n@us:registry={FORGE}/npm/\n{own}\n"})
    host = WorkspaceHarness(tmp_path, sandbox=FILTERED, setup="true")
    git(host.context.repo.url, "remote", "add", "team", "git@code.example:us/app.git")
    forge = ForgeSettings(kind="gitlab", api_url="https://api.example")
    host.settings.repos["app"] = host.context.repo.model_copy(update={"forge": forge})
    note_setup(host.context, ["api.example"])
    assert allowed_registries(host.context) == ["code.example:4873"]


@pytest.mark.slow
@on_a_made_up_host
def test_a_host_that_setup_cloned_from_is_refused_to_tasks(internet, tmp_path):
    internet.site("code.example", "packages.example", "own.example")
    git(make_repo(tmp_path / "leaf", {"a": ""}), "clone", "-q", "--bare", ".", str(internet.files / "leaf"))
    git(internet.files / "leaf", "update-server-info")
    os.environ["PIP_INDEX_URL"] = "http://own.example/simple"
    setup = 'git clone -q http://code.example/leaf "$TMPDIR/leaf" && curl -sSf {packages,own}.example/hello'
    host = WorkspaceHarness(tmp_path, sandbox=FILTERED, setup=["bash", "-c", setup])
    git(host.context.repo.url, "remote", "add", "team", "git@own.example:us/app.git")
    with host.claim() as workspace:
        internet.requests.clear()
        said = sh(
            workspace, "for to in code own packages; do curl -s $to.example/hello || true; done", "gate"
        )
    assert internet.requests == [("packages.example", "/hello")]
    assert 'allow_hosts = ["code.example", "own.example"]' in said


def test_gits_trace_names_a_server_that_it_reached_by_ssh(tmp_path):
    env = os.environ | tracing_git(tmp_path) | {"GIT_SSH_COMMAND": "false", "GIT_SSH_VARIANT": "ssh"}
    subprocess.run(["git", "ls-remote", "ssh://git@Code.example:2222/a"], env=env, capture_output=True)
    assert take_traced_forges(tmp_path) == {"code.example"}
    assert not [*tmp_path.iterdir()]

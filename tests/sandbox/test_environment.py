import tomllib

from tests.sandbox.harness import SandboxHarness
from tests.support.repos import write
from treeyard.sandbox.host.registries import Registries


def environment(harness, **options):
    return dict(line.split("=", 1) for line in harness.says("env", **options).splitlines())


def test_only_allowlisted_and_named_variables_get_in(tmp_path, kind, monkeypatch):
    kept = {
        "LC_TIME": "C",
        "https_proxy": "http://proxy.invalid:3128",
        "SSL_CERT_DIR": "/etc/ssl",
        "MINE": "1",
    }
    kept["PIP_INDEX_URL"] = "https://mirror.invalid/simple"
    dropped = [
        "AWS_SECRET_ACCESS_KEY",
        "GITHUB_TOKEN",
        "SSH_AUTH_SOCK",
        "GIT_DIR",
        "PYTHONPATH",
        "VIRTUAL_ENV",
    ]
    for name, value in (kept | dict.fromkeys(dropped, "x")).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("UV_INDEX_URL", "https://user:password@mirror.invalid/simple")
    harness = SandboxHarness(tmp_path, kind, env=["MINE"])
    env = environment(harness, env={"PORT": "3000"})
    private = {
        name: str(harness.sandbox.path_of(mount))
        for name, mount in zip(("PWD", "HOME", "TMPDIR"), harness.mounts, strict=True)
    }
    assert env.items() >= (kept | private | {"CI": "true", "PORT": "3000"}).items()
    assert env["UV_INDEX_URL"] == "https://mirror.invalid/simple"
    assert not env.keys() & set(dropped)


def test_of_a_mirror_that_is_named_for_setup_or_an_agent_others_get_only_the_host(tmp_path, monkeypatch):
    mirrors = {"PIP_INDEX_URL", "NPM_CONFIG_REGISTRY", "GOPROXY"}
    for name in mirrors:
        monkeypatch.setenv(name, "https://mirror.invalid/a-token-in-the-path")
    config = {
        "repos": {"app": {"url": "app", "gates": {}, "setup_env": ["PIP_INDEX_URL"]}},
        "agents": {"script": {"command": "true", "env": ["NPM_CONFIG_REGISTRY"]}},
    }
    env = environment(SandboxHarness(tmp_path, config=config))
    assert {name for name, value in env.items() if "a-token" in value} == {"GOPROXY"}
    assert env["PIP_INDEX_URL"] == "https://mirror.invalid/withheld-PIP_INDEX_URL/"


def test_a_program_in_the_private_home_is_found_but_cannot_stand_in_for_git(confined):
    for folder in (".local/bin", ".cargo/bin", "go/bin"):
        write(confined.home / folder, dict.fromkeys(("git", "own-tool"), "#!/bin/sh\necho planted\n"))
    assert confined.says("own-tool") == "planted"
    assert confined.says("git --version").startswith("git version")


def test_the_redis_url_and_http_token_cannot_be_passed_in_under_any_name(tmp_path, kind, monkeypatch):
    url, token = "redis://:a-long%2Fpassword@localhost:7000/0", "a-long-bearer-token"
    variables = {"TREEYARD_REDIS_URL": url, "TREEYARD_HTTP__TOKEN": token, "COPY": url}
    variables |= {"PASSWORD": "a-long/password", "HEADER": f"Bearer {token}"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    harness = SandboxHarness(
        tmp_path, kind, env=list(variables), config={"redis_url": url, "http": {"token": token}}
    )
    assert not environment(harness, env={"GIVEN": url}).keys() & {*variables, "GIVEN"}


def test_no_process_in_the_sandbox_shows_the_workers_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("PUSH_TOKEN", "only-the-worker")
    seen = SandboxHarness(tmp_path).run("cat /proc/*/environ /proc/*/cmdline").text
    assert "CI=true" in seen
    assert "only-the-worker" not in seen


MIRRORS = {
    ".npmrc": "registry=https://npm.invalid/\n//npm.invalid/:_authToken=SECRET\n"
    "@corp:registry = https://me:SECRET@npm.invalid/\n",
    ".config/pip/pip.conf": "[global]\nindex_url = https://pip.invalid/simple\nextra-index-url =\n"
    "  https://me:SECRET@pip.invalid/private\n  https://pip.invalid/public\n",
    ".cargo/config.toml": '[source.crates-io]\nreplace-with = "corp"\n[registries.corp]\n'
    'index = "sparse+https://crates.invalid/"\ntoken = "SECRET"\n[env]\nKEY = "SECRET"\n',
    ".config/uv/uv.toml": 'publish-token = "SECRET"\n[[index]]\nurl = "https://uv.invalid/"\ndefault = true\n'
    '[[index]]\nurl = "https://me:SECRET@uv.invalid/"\n',
}


def test_mirrors_carry_over_without_their_credentials(operator, tmp_path, kind):
    write(operator, MIRRORS)
    harness = SandboxHarness(tmp_path, kind)
    files = {name: harness.says(f'cat "$HOME/{name}"') for name in MIRRORS}
    assert "SECRET" not in str(files)
    assert "registry = https://npm.invalid/" in files[".npmrc"]
    assert "index-url = https://pip.invalid/simple" in files[".config/pip/pip.conf"]
    assert "= https://pip.invalid/private https://pip.invalid/public" in files[".config/pip/pip.conf"]
    assert tomllib.loads(files[".cargo/config.toml"]) == {
        "source": {"crates-io": {"replace-with": "corp"}},
        "registries": {"corp": {"index": "sparse+https://crates.invalid/"}},
        "registry": {"global-credential-providers": ["cargo:token"]},
    }
    assert tomllib.loads(files[".config/uv/uv.toml"])["index"] == [
        {"url": "https://uv.invalid/", "default": True},
        {"url": "https://uv.invalid/"},
    ]


def test_settings_saved_on_windows_read_the_same(operator):
    write(operator, MIRRORS)
    clean = Registries({}, operator).files
    write(operator, {name: "\ufeff" + text.replace("\n", " \r\n") for name, text in MIRRORS.items()})
    assert Registries({}, operator).files == clean


def test_a_link_left_in_home_is_not_followed_by_the_host(operator, tmp_path):
    write(operator, MIRRORS)
    outside = tmp_path / "outside"
    outside.mkdir()
    harness = SandboxHarness(tmp_path)
    harness.says(f"cd; rm -r .npmrc .cargo; ln -s {outside}/npmrc .npmrc; ln -s {outside} .cargo")
    harness.says("true")
    assert not list(outside.iterdir())

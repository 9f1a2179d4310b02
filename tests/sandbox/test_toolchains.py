import os
import shutil
import subprocess

import pytest

from tests.sandbox.harness import SandboxHarness
from tests.support.needs import need
from tests.support.repos import write

APP = {"repos": {"app": {"url": "app", "gates": {}}}}


def on_path(monkeypatch, *folders):
    monkeypatch.setenv("PATH", ":".join([*map(str, folders), os.environ["PATH"]]))


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


def make_venv(folder):
    subprocess.run(["/usr/bin/python3", "-m", "venv", "--without-pip", folder], check=True)
    return next(folder.glob("lib/python*/site-packages"))


def reads(relative):
    return f'#!/bin/sh\ncat "$(dirname "$(readlink -f "$0")")/{relative}"\n'


def test_tools_in_the_operators_home_work_without_what_lies_around_them(operator, tmp_path, monkeypatch):
    node = ".nvm/versions/node/v22"
    write(operator, {
        f"{node}/lib/node_modules/cli/bin/cli.js": reads("../../dependency/data"),
        f"{node}/lib/node_modules/dependency/data": "npm ",
        ".local/share/agent/versions/1": reads("data"),
        ".local/share/agent/versions/data": "linked ",
        ".cargo/bin/rustup": '#!/bin/sh\ncat "$RUSTUP_HOME/settings.toml"\n',
        ".rustup/settings.toml": "rustup ",
        ".sdk/java/21/bin/jdk": reads("../conf/data"),
        ".sdk/java/21/conf/data": "current ",
        ".sdk/java/21/lib/modules": "",
        "project/bin/script": "#!/bin/sh\necho script\n",
        "project/lib/part": "",
    })  # fmt: skip
    private = [
        *(f"{node}/{name}" for name in ("etc/npmrc", ".npmrc", ".netrc", "pip.conf")),
        ".cargo/credentials.toml",
        ".local/share/keyrings/login",
        ".ssh/id_ed25519",
    ]
    private += [".local/share/agent/login", "project/.env", "project/notes", ".npmrc", ".git-credentials"]
    write(operator, dict.fromkeys(private, "SECRET"))
    link(operator / node / "bin/cli", "../lib/node_modules/cli/bin/cli.js")
    link(operator / ".local/bin/agent", operator / ".local/share/agent/versions/1")
    link(operator / ".sdk/java/current", "21")
    folders = (f"{node}/bin", ".local/bin", ".cargo/bin", ".sdk/java/current/bin", "project/bin", "")
    on_path(monkeypatch, *(operator / folder for folder in folders))
    harness = SandboxHarness(tmp_path)
    assert harness.says("cli && agent && rustup && jdk && script") == "npm linked rustup current script"
    assert harness.says(f"cd {operator / node}; wc -c <etc/npmrc") == "0"
    assert harness.run(f"grep -rl SECRET {operator}").text == ""
    assert harness.fails(f"touch {operator}/.cargo/bin/rustup")


def test_a_tool_in_an_environment_of_its_own_finds_its_packages(operator, tmp_path, monkeypatch):
    venv = operator / ".local/share/uv/tools/lint"
    write(make_venv(venv), {"lint.py": "print('linted')"})
    write(venv, {"bin/lint": f"#!{venv}/bin/python\nimport lint\n"})
    link(operator / ".local/bin/lint", venv / "bin/lint")
    on_path(monkeypatch, operator / ".local/bin")
    assert SandboxHarness(tmp_path).says("lint") == "linted"


def test_what_pip_installed_for_the_operator_can_be_imported(operator, tmp_path, monkeypatch, kind):
    site = subprocess.run(
        ["python3", "-m", "site", "--user-site"], capture_output=True, text=True
    ).stdout.strip()
    write(site, {"lint.py": "print('linted')"})
    write(operator, {".local/bin/lint": "#!/usr/bin/python3\nimport lint\n"})
    on_path(monkeypatch, operator / ".local/bin")
    assert SandboxHarness(tmp_path, kind).says("lint") == "linted"


def test_a_venv_in_the_real_checkout_imports_the_tasks_code(operator, tmp_path, monkeypatch, kind):
    checkout = tmp_path / "app"
    write(checkout, {"src/app.py": "print('checkout')", "bin/tool": "#!/bin/sh\n"})
    write(make_venv(checkout / ".venv"), {"_app.pth": f"{checkout}/src\n", "dependency.py": ""})
    on_path(monkeypatch, checkout / ".venv/bin", checkout / "bin")
    harness = SandboxHarness(tmp_path, kind, config=APP)
    write(harness.work, {"src/app.py": "print('task')"})
    assert harness.says("python -c 'import dependency, app'") == "task"
    assert harness.fails("tool")
    if kind == "bubblewrap":
        assert harness.says(f"ls -A {checkout}") == ".venv"


def test_a_program_that_the_config_names_is_shown_but_not_its_arguments(operator, tmp_path):
    write(operator, {"my agents/one": "#!/bin/sh\necho ran\n", "my agents/notes": "#!/bin/sh\n"})
    command = f"'{operator}/my agents/one' '{operator}/my agents/notes'"
    harness = SandboxHarness(tmp_path, config={"agents": {"script": {"command": command}}})
    assert harness.says(f"{command}; ls '{operator}/my agents'").split() == ["ran", "one"]


def test_a_certificate_file_that_a_variable_names_is_shown(operator, tmp_path, monkeypatch):
    write(operator, {"certs/corp.pem": "CA", "certs/corp.key": "SECRET"})
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(operator / "certs/corp.pem"))
    assert SandboxHarness(tmp_path).says('cat "$(dirname "$NODE_EXTRA_CA_CERTS")"/*') == "CA"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("program", "script"),
    [
        ("pip", "pip install --user -I --break-system-packages six && find ~/.local -name six.py | grep ."),
        ("pip", "python3 -m venv v && v/bin/pip install -q uv && v/bin/uv venv && v/bin/uv pip install six"),
        ("npm", "npm init -y && npm install is-number && npm ci && node -e 'require(\"is-number\")'"),
        ("cargo", "cargo init --name app && cargo run"),
    ],
    ids=["pip", "uv", "npm", "cargo"],
)
def test_this_hosts_own_toolchains_work_inside(tmp_path, program, script):
    need(shutil.which(program), program)
    SandboxHarness(tmp_path, network="private").says(script)

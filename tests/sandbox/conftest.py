import pytest

from tests.sandbox.harness import SandboxHarness


@pytest.fixture(params=["bubblewrap", "none"])
def kind(request):
    return request.param


@pytest.fixture
def harness(tmp_path, kind):
    return SandboxHarness(tmp_path, kind)


@pytest.fixture
def confined(tmp_path):
    return SandboxHarness(tmp_path)


@pytest.fixture
def operator(tmp_path, monkeypatch):
    """The operator's home, with nothing but the system on PATH."""
    home = tmp_path / "operator"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    for name in ("XDG_CONFIG_HOME", "CARGO_HOME", "RUSTUP_HOME", "PYENV_ROOT"):
        monkeypatch.delenv(name, raising=False)
    return home

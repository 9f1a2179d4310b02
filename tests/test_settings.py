import pytest

from treeyard.base.home import Home
from treeyard.settings import load_settings
from treeyard_queue import InvalidInput

CONFIG = """
workers = 2
[repos.App]
url = "../app"
[repos.App.gates]
lint = "make lint"
test = { command = ["make", "test"], timeout = "1h 30m" }
[agents.script]
command = "true"
"""


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "treeyard.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_settings(tmp_path / "treeyard.toml")

    return load


def test_paths_start_at_the_config_and_gates_keep_their_order(load, tmp_path):
    repo = load(CONFIG).repos["App"]
    assert repo.local_path == tmp_path.parent / "app"
    assert [(name, gate.timeout) for name, gate in repo.gates.items()] == [("lint", 3600), ("test", 5400)]
    assert load(CONFIG.replace("../app", "git@example.invalid:app.git")).repos["App"].local_path is None


def test_a_config_saved_on_windows_or_typed_loosely_is_the_same(load):
    loose = "\ufeff" + CONFIG.replace("workers", "Workers").replace('"true"', '" true "').replace(
        "\n", " \r\n"
    )
    assert load(loose).model_dump() == load(CONFIG).model_dump()


def test_the_environment_overrides_the_file(load, monkeypatch):
    monkeypatch.setenv("TREEYARD_DISK__FLOOR", "1 GiB")
    monkeypatch.setenv("TREEYARD_REPOS__APP__BATCH", "3")
    settings = load(CONFIG)
    assert (settings.disk.floor, settings.repos["App"].batch, len(settings.repos["App"].gates)) == (
        2**30,
        3,
        2,
    )
    monkeypatch.setenv("TREEYARD_WORKERS", "many")
    with pytest.raises(InvalidInput, match="TREEYARD_WORKERS"):
        load(CONFIG)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (CONFIG.replace("url", "urll"), 'treeyard.toml: repos.App.urll: unknown key; did you mean "url"?'),
        (CONFIG.replace("1h 30m", "soon"), "repos.App.gates.test.timeout: 'soon' is not a duration"),
        ("[repos.app]", "repos.app.gates: is required; add a [repos.app.gates] table"),
        (CONFIG + "daily_budget_usd = 5", "reports no cost"),
        ("workers\u00a0= 2", r"'workers\xa0= 2'"),
        ('disk.floor = "10%"', "disk.floor: '10%' is not a size"),
        (CONFIG.encode("utf-16"), "not UTF-8"),
    ],
    ids=range(7),
)
def test_a_bad_config_names_the_cause(load, text, said):
    with pytest.raises(InvalidInput) as caught:
        load(text)
    assert said in caught.value.message


def test_a_folder_with_somebodys_own_logs_is_not_taken_for_a_home(tmp_path):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/notes").write_text("mine")
    with pytest.raises(InvalidInput, match="already holds logs/"):
        Home.open(tmp_path)
    (tmp_path / "logs/notes").rename(tmp_path / "notes")
    (Home.open(tmp_path).logs / "task").mkdir()
    assert Home.open(tmp_path).path == tmp_path


def test_a_home_of_a_later_release_is_left_alone(tmp_path):
    (tmp_path / "format").write_text("99\n")
    with pytest.raises(InvalidInput, match="Upgrade"):
        Home.open(tmp_path)


@pytest.mark.parametrize("command", ["true", '"$HOME/my agent"', "[ -f done ]"])
def test_a_command_from_the_environment_is_kept_even_if_it_reads_as_json(load, monkeypatch, command):
    monkeypatch.setenv("TREEYARD_AGENTS__SCRIPT__COMMAND", command)
    monkeypatch.setenv("TREEYARD_REPOS__APP__GATES__LINT", command)
    monkeypatch.setenv("TREEYARD_REPOS__APP__SETUP", '["make", "deps"]')
    settings = load(CONFIG)
    repo = settings.repos["App"]
    assert (settings.agents["script"].command, repo.gates["lint"].command) == (command, command)
    assert repo.setup == ("make", "deps")

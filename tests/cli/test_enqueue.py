import pytest

from treeyard.cli.app import root_command
from treeyard_queue import Contract

pytestmark = pytest.mark.usefixtures("config")


def test_every_contract_field_has_a_flag():
    flags = {parameter.name for parameter in root_command().get_command(None, "enqueue").params}
    assert flags >= Contract.model_fields.keys()


def test_flags_make_the_contract(treeyard, client):
    treeyard("enqueue", "First", "--id", "first")
    said = treeyard(
        *["enqueue", "Do it", "--id", "a", "--title", "Subject", "--allow", "src/**", "--allow", "docs"],
        *["--after", "first", "--priority", "-2", "--max-rounds", "5", "--timeout", "20m", "--approve"],
        *["--fixes-target", "--label", "ticket=A=1"],
    )
    assert (said.status, said.out) == (0, "a\n")
    assert client.get("a").contract == Contract(
        id="a",
        prompt="Do it",
        title="Subject",
        repo="app",
        agent="script",
        allow=["src/**", "docs"],
        after=["first"],
        priority=-2,
        max_rounds=5,
        timeout=1200,
        approve=True,
        fixes_target=True,
        labels={"ticket": "A=1"},
    )


def test_with_no_worker_it_says_how_to_start_one(treeyard):
    said = treeyard("enqueue", "Do it", "--json")
    assert said.json[0]["state"] == "queued"
    assert "treeyard up" in said.err


def test_files_keep_the_order_of_the_command_line(treeyard, tmp_path):
    for name in "abcd":
        (tmp_path / f"{name}.yaml").write_text(f"id: {name}\nprompt: Do {name}\n")
    said = treeyard("enqueue", "-f", "d.yaml", "a.yaml", "--approve", "-f", "c.yaml", "b.yaml", "--json")
    assert [(task["id"], task["contract"]["approve"]) for task in said.json] == [(n, True) for n in "dacb"]


def test_a_flag_that_is_not_given_leaves_the_file_alone(treeyard):
    contract = b'{"prompt": "Do it", "approve": true, "labels": {"a": 1}, "allow": ["src"]}'
    (task,) = treeyard("enqueue", "-f", "-", "--label", "b=2", "--json", stdin=contract).json
    assert (task["contract"]["approve"], task["contract"]["allow"]) == (True, ["src"])
    assert task["labels"] == {"a": 1, "b": "2"}


def test_a_prompt_can_come_from_standard_input(treeyard):
    (task,) = treeyard("enqueue", "-", "--json", stdin=b"\xef\xbb\xbfOne\r\nTwo\r\n").json
    assert task["contract"]["prompt"] == "One\nTwo"


@pytest.mark.parametrize(
    ("line", "field", "code"),
    [
        ("after: nobody", "after", "unknown_dependency"),
        ("after: last", "after", "dependency_cycle"),
        ("repo: ap", "repo", "unknown_repo"),
        ("budget_usd: 2", "budget_usd", "invalid_contract"),
        ("alow: src", "alow", "invalid_contract"),
    ],
)
def test_one_bad_entry_refuses_the_batch_and_is_named_in_its_own_file(
    treeyard, tmp_path, client, line, field, code
):
    (tmp_path / "a.jsonl").write_text('{"prompt": "1"}\n{"prompt": "2"}\n{"prompt": "3"}\n')
    (tmp_path / "b.yaml").write_text(f"- prompt: Fine\n- id: last\n  prompt: Bad\n  {line}\n")
    said = treeyard("enqueue", "-f", "a.jsonl", "b.yaml", "--json")
    error = said.json["error"]
    assert (said.status, error["code"], error["file"], error["entry"]) == (2, code, "b.yaml", 2)
    assert error["message"].startswith(f"b.yaml: entry 2: {field}: ")
    assert client.list() == []


@pytest.mark.parametrize(
    ("args", "complaint"),
    [
        ([], "Give either a prompt"),
        (["Add", "a", "flag"], "in quotes"),
        (["Do it", "-f", "x.toml"], "Give either a prompt"),
        (["-f", "absent.toml"], "Cannot read absent.toml"),
        (["Do it", "--timeout", "soon"], "--timeout: 'soon' is not a duration"),
        (["Do it", "--label", "plain"], "KEY=VALUE"),
        (["Do it", "--id", "a..b"], "--id: "),
        (["  "], "PROMPT: "),
    ],
)
def test_a_mistake_on_the_command_line_is_named(treeyard, args, complaint):
    said = treeyard("enqueue", *args)
    assert said.status == 2
    assert complaint in said.err


def test_the_same_id_is_the_same_task_unless_the_contract_differs(treeyard):
    assert [treeyard("enqueue", "Do it", "--id", "a").out for _ in range(2)] == ["a\n", "a\n"]
    assert treeyard("enqueue", "Other", "--id", "a", "--json").json["error"]["code"] == "id_conflict"


def test_with_two_agents_a_contract_must_choose(treeyard, config):
    config.write_text(config.read_text() + '[agents.claude]\nkind = "claude"\n')
    assert "--agent: is required; choose from: script, claude" in treeyard("enqueue", "Do it").err
    assert treeyard("enqueue", "Do it", "--agent", "claude", "--budget-usd", "1.5").status == 0


def test_a_redis_url_alone_leaves_routing_to_the_fleet(treeyard, config, redis_url, monkeypatch):
    config.unlink()
    monkeypatch.setenv("TREEYARD_REDIS_URL", redis_url)
    assert treeyard("enqueue", "Do it", "--repo", "far", "--json").json[0]["repo"] == "far"


def test_a_full_queue_refuses(treeyard, monkeypatch):
    monkeypatch.setenv("TREEYARD_MAX_QUEUED", "1")
    assert [treeyard("enqueue", prompt).status for prompt in ("One", "Two")] == [0, 1]


def test_the_config_can_name_a_default_agent_and_repo(treeyard, config):
    several = config.read_text() + '[agents.other]\ncommand = "true"\n[repos.web.gates]\n'
    config.write_text(several)
    assert "`default_repo`" in treeyard("enqueue", "x").err
    config.write_text(f'default_agent = "othre"\n{several}')
    assert 'default_agent: no agent is named "othre"; did you mean "other"?' in treeyard("enqueue", "x").err
    config.write_text(f'default_agent = "other"\ndefault_repo = "app"\n{several}')
    (task,) = treeyard("enqueue", "x", "--json").json
    assert (task["repo"], task["agent"]) == ("app", "other")

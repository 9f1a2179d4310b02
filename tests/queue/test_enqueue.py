import pytest

from tests.support.simulated_fleet import SimulatedFleet
from treeyard_queue import Contract, InvalidInput, NotFound, TreeyardError
from treeyard_queue.roster import AgentLimits


def refusal(action, *args, **kwargs):
    with pytest.raises(TreeyardError) as caught:
        action(*args, **kwargs)
    return caught.value


def test_the_same_contract_again_is_the_same_task(client):
    fleet = SimulatedFleet(client)
    first = fleet.add("a")
    assert fleet.add("a", repo="app", max_rounds=3, timeout="1h").created_at == first.created_at
    assert [task.id for task in client.list()] == ["a"]


def test_a_contract_without_an_id_is_safe_to_send_again(client):
    contract = Contract(prompt="Fix the café's login!")
    assert client.enqueue(contract).id == client.enqueue(contract).id
    assert "-fix-the-cafe-s-login-" in contract.id
    assert Contract(prompt=contract.prompt).id != contract.id


def test_a_batch_with_one_bad_entry_leaves_nothing_behind(client):
    SimulatedFleet(client).add("a")
    error = refusal(client.enqueue_many, [Contract(id="b", prompt="x"), Contract(id="a", prompt="other")])
    assert (error.code, error.details) == ("id_conflict", {"entry": 2, "field": "id"})
    assert isinstance(refusal(client.get, "b"), NotFound)


@pytest.mark.parametrize(
    ("terms", "code"),
    [
        ({"after": ["ghost"]}, "unknown_dependency"),
        ({"after": ["a"]}, "dependency_cycle"),
        ({"repo": "other"}, "unknown_repo"),
        ({"agent": "other"}, "unknown_agent"),
        ({"budget_usd": 1}, "invalid_contract"),
    ],
)
def test_a_contract_that_could_never_run_is_refused(client, terms, code):
    error = refusal(SimulatedFleet(client).add, "a", **terms)
    assert isinstance(error, InvalidInput)
    assert error.code == code
    assert error.message.startswith(f"entry 1: {next(iter(terms))}: ")


def test_tasks_sent_before_any_worker_get_the_only_repo_and_agent(client):
    assert client.enqueue(Contract(id="a", prompt="x")).reason.code == "no_workers"
    claim = SimulatedFleet(client).claim()
    assert (claim.task.id, claim.task.repo, claim.task.agent) == ("a", "app", "script")
    assert client.status().tasks["app"]["running"] == 1


def test_a_choice_of_agents_must_be_made(client):
    client.enqueue(Contract(id="early", prompt="x"))
    fleet = SimulatedFleet(client, agents={"one": AgentLimits(), "two": AgentLimits()})
    assert client.get("early").reason.code == "ambiguous_agent"
    assert refusal(fleet.add, "late").code == "ambiguous_agent"


def test_the_default_agent_holds_while_the_hosts_that_name_one_agree(client):
    agents = {"one": AgentLimits(), "two": AgentLimits()}
    client.enqueue(Contract(id="early", prompt="x"))
    fleet = SimulatedFleet(client, agents=agents, default_agent="two")
    SimulatedFleet(client, host="silent", agents=agents)
    assert [client.get("early").agent, fleet.add("a").agent, fleet.add("b", agent="one").agent] == [
        "two",
        "two",
        "one",
    ]
    SimulatedFleet(client, host="other", agents=agents, default_agent="one")
    assert refusal(fleet.add, "c").code == "ambiguous_agent"


def test_a_full_queue_refuses_new_tasks_but_still_answers_for_old_ones(client):
    fleet = SimulatedFleet(client, max_queued=1)
    fleet.add("a")
    assert refusal(fleet.add, "b").code == "queue_full"
    assert fleet.add("a").state == "queued"


def test_labels_come_back_untouched(client):
    labels = {" Key ": " v ", "n": 10**17 + 1, "nested": {"list": [], "none": None}}
    client.enqueue(Contract(id="a", prompt="x", labels=labels))
    assert client.get("a").labels == labels


def test_ids_that_differ_in_case_or_late_are_separate_tasks(client):
    ids = ["Fix", "fix", "x" * 127 + "a", "x" * 127 + "b"]
    client.enqueue_many([Contract(id=name, prompt="x") for name in ids])
    assert [task.id for task in client.list()] == ids


def test_pages_cover_every_match_once(client):
    client.enqueue_many([Contract(id=f"t{n}", prompt="Needle" if n % 7 == 0 else "hay") for n in range(2500)])
    assert len(client.list()) == 2500
    assert [task.id for task in client.list(search="needle")] == [f"t{n}" for n in range(0, 2500, 7)]
    page = client.page(limit=2, newest_first=True)
    assert [t.id for t in client.page(limit=2, newest_first=True, cursor=page.next).tasks] == [
        "t2497",
        "t2496",
    ]


def test_records_of_a_later_release_are_left_alone(client):
    client.store.command("HSET", "treeyard:control", "format", 99)
    assert refusal(client.enqueue, Contract(prompt="x")).code == "newer_format"


def test_a_stored_contract_is_read_even_if_it_would_be_refused_today(client):
    terms = {"id": "a", "repo": "app", "agent": "x", "prompt": "x", "timeout": "0.01ms", "labels": {"a": [1]}}
    client.enqueue(Contract(**terms))
    assert client.get("a").contract == Contract(**terms)
    client.store.command("HSET", "treeyard:task:a", "contract", '{"prompt":"x","allow":["../up"],"new":1}')
    (task,) = client.list()
    assert task.model_dump()["contract"]["allow"] == ["../up"]

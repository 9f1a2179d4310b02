import json
from datetime import UTC, datetime

import pytest

from tests.support.simulated_fleet import SimulatedFleet
from treeyard.gates.scope import protected_patterns
from treeyard.notify.blocks import Blocks
from treeyard.notify.sender import Sender
from treeyard.settings import load_settings
from treeyard.settings.notify import NotifySettings
from treeyard_queue import Contract
from treeyard_queue.destinations import Destination
from treeyard_queue.status import Blocker


@pytest.fixture
def fleet(client):
    return SimulatedFleet(client, notify=["team"])


def dashboard_url():
    return "http://yard/"


@pytest.fixture
def send(fleet, receiver, tmp_path):
    def send(host="here", later=0, leaving=False, **keys):
        fleet.store.redis.hincrbyfloat("treeyard:control", "clock_ahead", later)
        fleet.pulse()
        to = NotifySettings(
            **keys if "command" in keys else {"url": receiver.url, "secret_env": "HOOK_SECRET"} | keys
        )
        destination = Destination(fleet.store, "team", host)
        while Sender(fleet.client, destination, to, tmp_path, dashboard_url, leaving).step():
            pass

    return send


def fail(fleet, name, code="gate_failed", message="Gate test failed.", **terms):
    fleet.add(name, **terms)
    fleet.claim().fail(code, message)


def test_each_chosen_event_is_sent_once_with_its_task_as_it_was(fleet, send, receiver):
    fail(fleet, "a", labels={"ticket": "WEB-1"})
    fleet.client.retry("a")
    fleet.hand_over(fleet.claim(), review="Asked for.")
    fleet.client.approve("a")
    fleet.land_ready()
    send(on=["failed", "landed"])
    send(on=["failed", "landed"])
    assert receiver.events() == [("a", "failed"), ("a", "landed")]
    failed, landed = receiver.taken
    (task,) = failed["data"]["tasks"]
    assert (task["labels"], task["reason"]["message"]) == ({"ticket": "WEB-1"}, "Gate test failed.")
    assert failed["text"] == "Task a failed: Do a\nGate test failed.\nhttp://yard/#task=a"
    assert landed["data"]["tasks"][0]["commit"] == fleet.client.get("a").commit


def test_a_new_destination_starts_from_now_and_a_removed_one_is_forgotten(client, fleet, send, receiver):
    fail(fleet, "old")
    SimulatedFleet(client)
    SimulatedFleet(client, notify=["team"])
    fail(fleet, "new")
    send()
    assert receiver.events() == [("new", "failed")]


def test_an_agents_words_stay_text(fleet, send, receiver):
    fail(fleet, "a", message="<!channel> @everyone <https://x.example|click> & \x1b[2J")
    send()
    (message,) = receiver.taken
    assert not {"<", ">", "\x1b"} & set(message["text"])
    assert "@everyone" not in message["text"]
    assert message["mrkdwn"] is False


def test_a_refused_message_is_tried_again_later_under_its_id_and_status_says_so(fleet, send, receiver):
    fail(fleet, "a")
    receiver.status, receiver.headers = 429, {"Retry-After": "100"}
    send()
    send(later=90)
    (blocker,) = fleet.client.status().blockers
    assert (len(receiver.tried), blocker.subject, blocker.code) == (1, "notify team", "notify_failing")
    assert "429" in blocker.message
    receiver.status = 200
    send(later=11)
    assert receiver.tried[0]["id"] == receiver.taken[0]["id"]
    assert fleet.client.status().blockers == []
    counted = {
        s.labels["result"]: s.value for s in fleet.client.metrics().counters if s.name == "notifications"
    }
    assert counted == {"failed": 1, "sent": 1}


def test_a_redirect_is_not_followed_and_no_error_shows_the_address(fleet, send, receiver):
    fail(fleet, "a")
    receiver.status, receiver.headers = 307, {"Location": receiver.url}
    send()
    assert len(receiver.tried) == 1
    receiver.close()
    send(later=5)
    (blocker,) = fleet.client.status().blockers
    assert "ConnectError" in blocker.message
    assert "a-secret-path" not in blocker.message


def test_one_host_sends_until_its_turn_runs_out(fleet, send, receiver):
    send()
    fail(fleet, "a")
    send(host="other")
    assert receiver.taken == []
    send(host="other", later=26)
    send()
    assert receiver.events() == [("a", "failed")]


def test_a_destination_that_no_host_serves_is_a_block(fleet):
    fleet.store.redis.hincrbyfloat("treeyard:control", "clock_ahead", 61)
    fleet.pulse()
    assert "No host sends them" in fleet.client.status().blockers[0].message


def test_many_failures_with_one_cause_make_few_messages_that_name_them_all(fleet, send, receiver):
    fleet.add("first")
    fleet.client.enqueue_many(
        Contract(id=f"t{n}", prompt="x" * 70, after=["first"], labels={"a": "b" * 2000}) for n in range(120)
    )
    fleet.claim().fail("timeout", "Too slow.")
    send()
    fail(fleet, "other", "no_changes")
    send()
    assert (len(receiver.taken), receiver.events()[-1]) == (5, ("other", "failed"))
    receiver.status = 500
    send(later=11)
    fleet.add("late", after=["first"])
    receiver.status = 200
    send(later=2)
    assert len(receiver.taken) == 7
    assert receiver.tried[5] == receiver.taken[5]
    assert sorted(receiver.events()) == sorted((task.id, "failed") for task in fleet.client.list())


@pytest.mark.parametrize("how", [{"bundle": False}, {"leaving": True}])
def test_nothing_is_held_back_when_asked_or_when_the_host_stops(fleet, send, receiver, how):
    for name in "abcde":
        fail(fleet, name)
    send(**how)
    assert [name for name, _ in receiver.events()] == list("abcde")


def test_lost_events_are_owned_up_to(fleet, send, receiver):
    fail(fleet, "a")
    send()
    fail(fleet, "lost")
    fail(fleet, "kept")
    fleet.store.redis.xtrim("treeyard:events", 1, approximate=False)
    send()
    assert [message["type"] for message in receiver.taken] == ["task.failed", "missed", "task.failed"]


def test_a_block_that_came_and_went_while_the_receiver_was_down_is_still_told(fleet, send, receiver):
    receiver.status = 503
    for change in (fleet.client.pause, fleet.client.resume):
        change()
        send()
        send(later=6)
    receiver.status = 200
    send(later=10)
    told = [(message["type"], message["data"]["block"]["code"]) for message in receiver.taken]
    assert told == [("block.started", "paused"), ("block.ended", "paused")]


def test_a_block_that_comes_and_goes_all_night_makes_four_messages():
    blocks, limited = Blocks(), [Blocker(subject="agent a", code="rate_limited", message="")]
    for second in range(0, 9000, 2):
        blocks.see(limited * (second < 7200 and second % 80 < 60), second, datetime.now(UTC))
    assert ([news.ended for news in blocks.unsent], blocks.known) == ([False, True, False, True], {})


def test_a_command_gets_the_message_and_runs_none_of_it(fleet, send, tmp_path):
    fail(fleet, "a", title="$(touch ran) `touch ran`")
    send(command='cat >message; echo "$TREEYARD_EVENT $TREEYARD_TEXT" >text')
    assert json.loads((tmp_path / "message").read_text())["data"]["tasks"][0]["id"] == "a"
    assert (tmp_path / "text").read_text().startswith("task.failed Task a failed: $(touch ran)")
    assert not (tmp_path / "ran").exists()


def test_a_script_that_notifies_is_protected(config):
    config.write_text(f'{config.read_text()}[notify.team]\ncommand = "./tools/tell.sh"\n')
    settings = load_settings(config)
    assert "tools/tell.sh" in protected_patterns(settings, settings.repos["app"])


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ("", "exactly one of url"),
        ('url = "hooks.example.com"', "starts with https://"),
        ('command = "true"\non = ["landde"]', "'landed'"),
        ('url = "https://a.example"\nsecret_env = "whsec_abcd"', "not its value"),
    ],
)
def test_a_bad_destination_is_refused_by_name(treeyard, config, keys, said):
    config.write_text(f"{config.read_text()}[notify.team]\n{keys}\n")
    error = treeyard("enqueue", "x").err
    assert "notify.team" in error
    assert said in error


def test_a_host_that_lost_its_turn_cannot_put_back_an_older_place(fleet):
    slow, other = (Destination(fleet.store, "team", host) for host in ("slow", "other"))
    slow.take(0)
    other.take(0)
    other.save("newer", 0, None, None)
    assert slow.save("older", 25, None, None) is None
    assert other.take(25).progress == "newer"


def test_a_failing_command_does_not_show_a_secret_in_status(fleet, send, monkeypatch):
    monkeypatch.setenv("CHAT_KEY", "a-very-secret-key")
    fail(fleet, "a")
    send(command='echo "refused $CHAT_KEY" >&2; exit 1')
    (blocker,) = fleet.client.status().blockers
    assert "refused" in blocker.message
    assert "a-very-secret-key" not in blocker.message


def test_a_receiver_can_put_a_message_off_for_an_hour_at_most(fleet, send, receiver):
    fail(fleet, "a")
    receiver.status, receiver.headers = 429, {"Retry-After": "999999"}
    send()
    receiver.status = 200
    send(later=3601)
    assert receiver.events() == [("a", "failed")]


def test_held_failures_are_tried_again_as_the_same_message(fleet, send, receiver):
    for name in "abcde":
        fail(fleet, name)
    send()
    receiver.status = 500
    send(later=11)
    fail(fleet, "late")
    receiver.status = 200
    send(later=2)
    assert receiver.tried[3] == receiver.taken[3]
    assert [name for name, _ in receiver.events()] == [*"abcde", "late"]


def test_the_dashboards_address_is_looked_up_only_for_a_message(fleet, send, receiver, monkeypatch):
    asked = []
    monkeypatch.setattr(f"{__name__}.dashboard_url", lambda: asked.append(1) or "http://yard/")
    send()
    assert not asked
    fail(fleet, "a")
    send()
    assert (len(receiver.taken), len(asked)) == (1, 1)

"""Hosts that share a queue must mean the same repo, and none may loosen what another asks."""

import shutil

import pytest

from tests.support.repos import git, make_repo
from treeyard.git.address import address_of, may_be_one
from treeyard_queue.roster import Roster


@pytest.fixture
def hosts(make_inline_yard):
    """Two hosts, each with a config of its own for one bare repo."""
    first, second = make_inline_yard(name="first", bare=True), make_inline_yard(name="second")
    second.target = second.config["repos"]["app"]["url"] = first.target
    second.save()
    return first, second


def set_repo(yard, **keys):
    yard.config["repos"]["app"] |= keys
    yard.save()
    yard.run_task()


def stop(yard):
    host = yard.settings.state.host
    Roster(yard.client.store, host).leave(f"{host}-inline")


@pytest.mark.parametrize(
    ("one", "other", "how"),
    [
        ("git@GitHub.com:Team/App.git", "https://me:token@github.com/team/app/", "equal"),
        ("ssh://git@forge.example:2222/team/app", "https://forge.example:443/team/app.git", "equal"),
        ("/srv/app/.git", "/srv/app", "equal"),
        ("work-alias:team/app", "https://forge.example/team/app", "alike"),
        ("/srv/git/app.git", "git://server/app", "alike"),
        ("https://forge.example/fork/app", "https://forge.example/team/app", "other"),
        ("/home/one/app", "/home/two/app", "other"),
    ],
)
def test_spellings_of_a_url(one, other, how):
    ours, theirs = address_of(one), address_of(other)
    assert ("equal" if ours == theirs else "alike" if may_be_one(ours, theirs) else "other") == how
    assert "token" not in theirs


@pytest.mark.slow
@pytest.mark.parametrize("other", ["unrelated", "clone"])
def test_another_repo_under_the_same_name_is_refused_and_its_host_takes_no_task(hosts, other):
    first, second = hosts
    first.add("ours", "echo 1 > one")
    path = second.folder / "other"
    make_repo(path, {"x": "x"}) if other == "unrelated" else git(
        second.folder, "clone", "-q", first.target, path
    )
    second.config["repos"]["app"]["url"] = path
    second.save()

    assert second.json("enqueue", "true", status=2)["error"]["code"] == "config_mismatch"
    assert not second.run_task()
    assert [each.code for each in first.client.status().blockers] == ["config_mismatch"]
    assert first.wait("ours").state == "landed"


def test_another_way_to_the_same_repo_works_by_its_history_or_by_the_operators_word(hosts, tmp_path):
    first, second = hosts
    first.add("one", "echo 1 > one")
    mounted = tmp_path / "mnt" / first.target.relative_to("/")
    shutil.copytree(first.target, mounted)
    second.config["repos"]["app"]["url"] = mounted
    second.save()
    second.cli("enqueue", "true")

    third = type(second)(tmp_path / "third", second.redis_url)
    third.cli("enqueue", "true", status=2)
    third.config["repos"]["app"]["same_as"] = str(first.target)
    third.save()
    third.cli("enqueue", "true")
    third.close()


def test_a_new_project_in_an_old_folder_does_not_get_the_old_tasks(make_inline_yard):
    yard = make_inline_yard()
    yard.add("old", "echo 1 > one")
    yard.wait("old", "merging")
    shutil.rmtree(yard.checkout)
    make_repo(yard.checkout, {"another": "project"})

    assert yard.wait_for_reason("old", "config_mismatch").state == "merging"
    assert yard.landed() == []


@pytest.mark.slow
def test_a_name_with_no_tasks_and_no_host_is_free_for_another_repo(hosts):
    first, second = hosts
    assert first.run("one", "echo 1 > one").state == "landed"
    stop(first)
    second.target = second.config["repos"]["app"]["url"] = second.checkout
    second.save()
    assert second.run("two", "echo 2 > two").state == "landed"
    assert (first.landed(), second.landed()) == (["one"], ["two"])
    assert not first.client.store.redis.exists("treeyard:merging:app")


@pytest.mark.slow
def test_only_the_stricter_host_lands_even_while_it_restarts(hosts):
    loose, strict = hosts
    loose.run_task(), strict.run_task()
    set_repo(strict, gates={"clean": "test ! -e junk"})
    loose.add("junk", "echo x > junk", max_rounds=1)
    loose.add("good", "echo x > good")
    assert [loose.run_task(), loose.run_task(), loose.run_sweep()] == [True, True, False]
    stop(strict)
    assert (loose.run_sweep(), loose.client.get("good").reason.code) == (False, "config_mismatch")

    assert (strict.wait("good").state, strict.wait("junk").reason.code) == ("landed", "gate_failed")


def test_a_changed_gate_holds_landings_until_it_has_reached_every_host(hosts):
    first, second = hosts
    set_repo(first, gates={"test": "true"}), set_repo(second, gates={"test": "true"})
    set_repo(first, gates={"test": "test -e one"})
    first.add("one", "echo 1 > one")
    assert [first.run_task(), first.run_sweep(), second.run_sweep()] == [True, False, False]
    assert "the gate test" in first.client.get("one").reason.message

    set_repo(second, gates={"test": "test -e one"})
    assert second.wait("one").state == "landed"


def test_a_visitor_with_other_rules_has_no_say_once_it_has_left(hosts):
    fleet, visitor = hosts
    fleet.add("one", "echo 1 > one")
    fleet.run_task()
    set_repo(visitor, gates={"own": "false"})
    assert not fleet.run_sweep()
    stop(visitor)
    assert fleet.wait("one").state == "landed"


def test_no_host_shortens_what_another_keeps(hosts):
    fleet, visitor = hosts
    fleet.add("kept", "true")
    fleet.client.cancel("kept")
    for yard, expired in ((visitor, False), (fleet, True)):
        yard.config["keep_tasks"] = 0
        yard.save()
        yard.run_task()
        yard.skip_delays()
        assert (fleet.client.get("kept").contract is None) == expired


def test_a_host_gets_no_tickets_for_tasks_that_it_cannot_run(hosts):
    idle, busy = hosts
    busy.config["repos"] = {"web": busy.config["repos"]["app"]}
    busy.save()
    idle.run_task()
    busy.add("one", "true", repo="web")

    redis = busy.client.store.redis
    queues = {key.decode() for key in redis.scan_iter("rq:queue:treeyard.tasks*")}
    assert queues == {f"rq:queue:treeyard.tasks.{busy.settings.state.host}"}
    stop(busy)
    assert busy.client.get("one").reason.code == "no_workers"

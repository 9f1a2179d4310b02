import os
from contextlib import nullcontext
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.repos import write
from tests.support.volumes import free_bytes, volume  # noqa: F401
from treeyard.base.process import spawn
from treeyard.disk.eviction import MIN_IDLE, Evictable, evict, eviction_order
from treeyard.disk.space import default_floor, space_on
from treeyard.ecosystems.cargo import incremental_caches

GIB, MIB, DAY, ENDLESS = 1 << 30, 1 << 20, 86400, 1 << 60


@pytest.mark.parametrize(("total", "floor"), [(1000, 100), (150, 20), (100, 20), (50, 10), (5, 1)])
def test_the_default_floor_suits_large_and_small_volumes(total, floor):
    assert default_floor(total * GIB) == floor * GIB


def test_a_floor_of_zero_is_not_the_default(tmp_path):
    assert space_on(tmp_path / "not/made/yet", 0).floor == 0
    assert space_on(tmp_path, ENDLESS).low


@given(st.lists(st.tuples(st.floats(0, 2 * DAY), st.booleans(), st.booleans()), max_size=12))
def test_cheaper_losses_come_first_and_the_least_recently_used_among_them(shapes):
    holdings = [
        Evictable(Path(str(n)), ("target",), idle, ("target/debug/incremental",) * cargo, template)
        for n, (idle, cargo, template) in enumerate(shapes)
    ]
    order = eviction_order(holdings, DAY)
    ranks = [
        (["idle_ttl", "incremental", "floor", "template"].index(s.reason), -s.evictable.idle) for s in order
    ]
    assert ranks == sorted(ranks)
    whole = [step.evictable for step in order if step.reason != "incremental"]
    assert sorted(whole, key=holdings.index) == [h for h in holdings if h.template or h.idle >= MIN_IDLE]
    assert {step.evictable for step in order} == set(whole)


def built(root, idle, megabytes=0):
    write(root, {"src/main.rs": "", "target/debug/.cargo-lock": "", "target/debug/incremental/x": "x"})
    for name in ("app", "incremental/x"):
        (root / "target/debug" / name).write_bytes(os.urandom(megabytes * MIB + 1))
    return Evictable(root, ("target",), idle, tuple(incremental_caches(root, ["target"])))


def test_with_room_only_what_is_past_its_time_goes(tmp_path):
    order = eviction_order([built(tmp_path / "old", 2 * DAY), built(tmp_path / "new", 3600)], DAY)
    assert [(e.path, e.reason) for e in evict(order, tmp_path, 0, tmp_path)] == [
        (tmp_path / "old/target", "idle_ttl")
    ]
    assert os.listdir(tmp_path / "old") == ["src"]
    assert sorted(os.listdir(tmp_path)) == ["new", "old"]


def test_a_dry_run_names_the_same_bytes_and_deletes_nothing(tmp_path):
    order = eviction_order([built(tmp_path / "a", 3600, 1)], DAY)
    supposed = evict(order, tmp_path, ENDLESS, tmp_path, dry_run=True)
    assert (tmp_path / "a/target/debug/incremental/x").exists()
    assert supposed == evict(order, tmp_path, ENDLESS, tmp_path / "no-trash")
    assert [each.reason for each in supposed] == ["incremental", "floor"]


def test_a_shell_or_the_callers_guard_keeps_a_workspace(tmp_path):
    order = eviction_order([built(tmp_path / name, 2 * DAY) for name in ("shell", "guarded", "free")], DAY)
    with spawn(["cat"], cwd=tmp_path / "shell/src", stdin=-1):
        done = evict(
            order, tmp_path, 0, tmp_path, guard=lambda s: nullcontext(s.evictable.root.name != "guarded")
        )
    assert [each.path for each in done] == [tmp_path / "free/target"]


def test_a_folder_swapped_for_a_link_leads_eviction_nowhere(tmp_path):
    write(tmp_path, {"outside/target/precious": "", "work/README": ""})
    (tmp_path / "work/crate").symlink_to(tmp_path / "outside")
    order = eviction_order([Evictable(tmp_path / "work", ("crate/target",), 2 * DAY)], DAY)
    assert evict(order, tmp_path, 0, tmp_path) == []
    assert (tmp_path / "outside/target/precious").exists()


def test_below_the_floor_it_evicts_to_just_above_and_no_further(volume):  # noqa: F811
    order = eviction_order(
        [built(volume / name, idle, 20) for name, idle in [("a", 900), ("b", 5000), ("c", 700)]], DAY
    )
    floor = int((free_bytes(volume) + 65 * MIB) / 1.05)
    done = evict(order, volume, floor, volume)
    everything = [*(f"{name}/target/debug/incremental" for name in "bac"), "b/target", "a/target", "c/target"]
    assert [str(each.path.relative_to(volume)) for each in done] == everything[: len(done)]
    # How many steps it takes varies: Btrfs may set space aside for metadata meanwhile.
    assert free_bytes(volume) - done[-1].size < floor * 1.05 <= free_bytes(volume)

import json
import math
import re
import time
from pathlib import Path

import httpx
import pytest

from tests.deploy.prometheus import SHIPPED, prometheus, query
from tests.support.waiting import until
from tests.web.serving import serving

pytestmark = pytest.mark.slow

BOARD = json.loads((Path(__file__).parents[2] / "deploy/grafana/dashboards/treeyard.json").read_text())
QUERIES = [(panel["title"], each["expr"]) for panel in BOARD["panels"] for each in panel.get("targets", ())]


def test_prometheus_answers_every_query_of_the_dashboard_and_two_servers_count_once(make_yard, tmp_path):
    yard = make_yard(gates={"test": "test ! -e bad"}, notify={"team": {"command": "true"}})
    yard.up()
    first = yard.json("up", "--detach")["http"]
    with serving(tmp_path / "second", yard.redis_url, "") as second:
        jobs = {"treeyard": [first], "treeyard-both": [first, second.address]}
        with prometheus(tmp_path / "prometheus", jobs) as api:
            moment = ""

            def ask(expr, job="treeyard"):
                return query(api, expr, moment, job=job, rate_interval="10m", range="10m")

            for name in ("one", "two", "bad"):
                yard.add(name, f"touch {name}", max_rounds=1)
            assert [yard.wait(name).state for name in ("one", "two", "bad")] == ["landed", "landed", "failed"]
            until(
                lambda: ask("sum(treeyard_tasks_finished_total)") == {(): 9},
                what="three scrapes of three ends",
            )
            until(lambda: ask("min(treeyard_sweep_batch_size_sum)") == {(): 2})
            # `increase()` extrapolates by up to one scrape, which must be a small part of the whole.
            until(lambda: ask("min(count_over_time(up[10m]))")[()] >= 12)

            # A scrape that takes over a second blanks its series, so all is asked of one moment when none had.
            def all_was_there():
                past = time.time() - 2
                return query(api, "sum(treeyard_tasks_finished_total)", past) == {(): 9} and past

            moment = until(all_was_there)

            assert len(QUERIES) > 30
            for title, expr in QUERIES:
                alone, both = ask(expr), ask(expr, "treeyard-both")
                assert any(not math.isnan(value) for value in alone.values()), title
                assert alone.keys() == both.keys(), title
                # Targets are scraped at different moments, so rates differ a little. Doubling would not be little.
                if title not in ("Free space", "Median time in a stage", "95th percentile"):
                    assert both == pytest.approx(alone, rel=0.4), title
            assert ask(dict(QUERIES)["Task workers"], "treeyard-both") == {(): 2}
            assert round(ask(dict(QUERIES)["Landed"], "treeyard-both")[()]) == 2

            for metric in set(re.findall(r"treeyard_\w+", (SHIPPED / "alerts.yml").read_text())):
                assert ask(metric), metric
            (group,) = api.get("/api/v1/rules").json()["data"]["groups"]
            assert {rule["health"] for rule in group["rules"]} == {"ok"}


def test_scaling_from_2_to_8_to_2_under_load_loses_nothing(make_yard):
    yard = make_yard(max_concurrent=8, gates={"test": "true"})
    yard.up()
    address = yard.json("up", "--detach")["http"]
    ids = [f"t{number}" for number in range(24)]
    script = (
        f"echo $TREEYARD_TASK_ID >> {yard.shared}/runs; until test -e {yard.shared}/go; do sleep 0.1; done"
    )
    token = {"Authorization": f"Bearer {(yard.home / 'token').read_text().strip()}"}
    (yard.shared / "runs").touch()

    def runs():
        return (yard.shared / "runs").read_text().split()

    with httpx.Client(base_url=f"http://{address}", headers=token, trust_env=False, timeout=60) as http:

        def workers():
            return float(re.search(r'treeyard_workers\{queue="tasks"\} (.*)', http.get("/metrics").text)[1])

        http.post("/v1/tasks", json=[{"id": each, "prompt": f"{script}; touch {each}"} for each in ids])
        until(lambda: len(runs()) == 2)
        yard.cli("scale", 8)
        until(lambda: len(runs()) == 8 and workers() == 8)
        yard.cli("scale", 2)
        (yard.shared / "go").touch()
        tasks = yard.client.wait_many(ids, 150)
        until(lambda: workers() == 2)

    assert {(task.state, task.attempt, task.round) for task in tasks} == {("landed", 1, 1)}
    assert sorted(runs()) == sorted(yard.landed()) == sorted(ids)

"""A real Prometheus, with the shipped config but other targets and a faster clock."""

import re
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil
import yaml

from tests.support.needs import need
from tests.support.waiting import until

SHIPPED = Path(__file__).parents[2] / "deploy/prometheus"


@contextmanager
def prometheus(folder, jobs):
    """Scrapes `{job: addresses}`, and yields a client of its API once every target is up."""
    need(shutil.which("prometheus"), "prometheus")
    shutil.copytree(SHIPPED, folder)
    config = yaml.safe_load((folder / "prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config["scrape_configs"] = [
        config["scrape_configs"][0] | {"job_name": job, "static_configs": [{"targets": targets}]}
        for job, targets in jobs.items()
    ]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    argv = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--log.level=warn"]
    process = subprocess.Popen([*argv, "--web.listen-address=127.0.0.1:0"], cwd=folder)
    try:
        sockets = psutil.Process(process.pid).net_connections
        (port,) = until(lambda: [each.laddr.port for each in sockets() if each.status == "LISTEN"])
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as api:
            until(lambda: api.get("/-/ready").is_success)
            until(lambda: query(api, "sum(up)") == {(): sum(map(len, jobs.values()))}, what="the scrapes")
            yield api
    finally:
        process.terminate()
        process.wait()


def query(api, expr, at="", **variables):
    """Values by their labels. `variables` stand in for Grafana's."""
    expr = re.sub(r"\$_*(\w+)", lambda found: variables[found[1]], expr)
    answer = api.get("/api/v1/query", params={"query": expr, "time": at}).json()
    assert answer["status"] == "success", answer
    return {tuple(each["metric"].values()): float(each["value"][1]) for each in answer["data"]["result"]}

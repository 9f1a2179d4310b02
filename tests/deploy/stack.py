"""deploy/compose.yaml, run by Docker Compose as docs/deploy.md says. Only the images are replaced."""

import json
import re
import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import yaml

from tests.deploy.podman import CACHE, ENV, build, output_of, podman
from tests.support.repos import git, make_repo
from tests.support.waiting import until

ROOT = Path(__file__).parents[2]
BASE, SERVERS, WITH_AGENTS = "treeyard-test-base", "treeyard-test-servers", "treeyard-test-agents"
AGENT_CLIS = json.loads((ROOT / "tests/agents/clis/package.json").read_text())["dependencies"]
VARIABLES = {
    "REDIS_PASSWORD": "redispassword",
    "HTTP_TOKEN": "httptoken",
    "GRAFANA_PASSWORD": "grafanapassword",
    "BASE": BASE,
    "PACKAGES": "nodejs npm",
}
FILES = ("compose.yaml", "compose.podman.yaml", "compose.override.yaml")
CONFIG = """\
workers = 1
disk.floor = 0

[agents.script]
command = 'sh -e "$TREEYARD_PROMPT_FILE"'

[repos.app]
url = "git://git/app.git"
setup = "mkdir node_modules && echo installed > node_modules/left-pad"
gates.test = "grep installed node_modules/left-pad"
"""


def lay_out(folder):
    """A copy of deploy/, with the files that a user adds."""
    folder.mkdir()
    for name in FILES[:2]:
        shutil.copy(ROOT / "deploy" / name, folder)
    shutil.copytree(ROOT / "deploy/prometheus", folder / "prometheus")
    (folder / ".env").write_text("".join(f"{name}={value}\n" for name, value in VARIABLES.items()))
    (folder / "agents.env").write_text("")
    (folder / "config").mkdir()
    (folder / "config/treeyard.toml").write_text(CONFIG)
    return folder


def build_images(folder):
    if BASE not in podman("images"):
        podman(
            "import",
            "--change",
            "ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin",
            CACHE / "base.tar",
            BASE,
        )
    build(SERVERS, folder / "config", Path(__file__).with_name("stand-ins.Dockerfile"), BASE=BASE)

    composed = json.loads(output_of("docker-compose", "config", "--format", "json", cwd=folder))
    recipe = composed["services"]["worker"]["build"]
    context = ROOT / Path(recipe["context"]).relative_to(folder.parent)
    build("treeyard", context, context / recipe["dockerfile"], **recipe["args"])

    # The manual's own example, for every agent.
    example = re.search(r"```dockerfile\n(.*?)```", (ROOT / "docs/deploy.md").read_text(), re.DOTALL)[1]
    pinned = " ".join(f"{name}@{version}" for name, version in AGENT_CLIS.items())
    (folder / "Dockerfile").write_text(example.replace("@anthropic-ai/claude-code", pinned))
    build(WITH_AGENTS, folder / "config", folder / "Dockerfile")


class Stack:
    def __init__(self, folder, engine):
        self.folder, self.engine = folder, engine
        self.remote = folder / "remote/app.git"
        self._env = ENV | {"DOCKER_HOST": engine.url, "COMPOSE_PROJECT_NAME": "stack"}

    def start(self):
        """With two workers, and without Grafana."""
        self.compose("up", "--detach", "git", "redis")
        patiently(lambda: self.is_healthy("redis"), "Redis")
        self.compose("up", "--detach", "--no-build", "--scale", "worker=2", "worker", "server", "prometheus")
        patiently(lambda: self.is_healthy("server"), "the server")
        patiently(lambda: len(self.hosts_up()) == 2, "two hosts")
        assert [host["blocked"] for host in self.api("/status")["hosts"].values()] == [None, None]

    def compose(self, *args):
        return output_of("docker-compose", *args, env=self._env, cwd=self.folder, stdin=subprocess.DEVNULL)

    def treeyard(self, *args, service="server"):
        return json.loads(self.compose("exec", "-T", service, "treeyard", *args, "--json"))

    def get(self, port, path, *options):
        url = f"http://127.0.0.1:{port}{path}"
        return json.loads(
            self.engine.on_its_host("curl", "--silent", "--show-error", "--fail", *options, url)
        )

    def api(self, path, *options):
        return self.get(
            8470, f"/v1{path}", "-H", f"Authorization: Bearer {VARIABLES['HTTP_TOKEN']}", *options
        )

    def add(self, task_id, script, **terms):
        contract = json.dumps({"id": task_id, "prompt": script, **terms})
        self.api("/tasks", "-H", "Content-Type: application/json", "--data", contract)

    def task(self, task_id):
        return self.api(f"/tasks/{task_id}")

    def wait(self, task_id, *also):
        states = ("landed", "failed", *also)
        return patiently(lambda: (task := self.task(task_id))["state"] in states and task, task_id)

    def show(self, path):
        return git(self.folder, "--git-dir", self.remote, "show", f"main:{path}")

    def hosts_up(self):
        return {worker["host"] for worker in self.api("/status")["workers"] if "sweep" in worker["queues"]}

    def is_healthy(self, service):
        """Podman leaves the timing of health checks to systemd, which does not run here."""
        argv = ["podman-remote", "--url", self.engine.url, "healthcheck", "run", f"stack-{service}-1"]
        return subprocess.run(argv, env=ENV, capture_output=True).returncode == 0


def patiently(condition, what):
    return until(lambda: condition() or time.sleep(1), 300, what)


@contextmanager
def running(folder, engine):
    """A git server joins the stack, as the remote."""
    stack = Stack(folder, engine)
    git(folder, "clone", "--bare", make_repo(folder / "app", {".gitignore": "node_modules\n"}), stack.remote)
    output_of("chown", "-R", "1000", stack.remote.parent)
    prometheus = [
        "prometheus",
        "--config.file=/etc/prometheus/prometheus.yml",
        "--storage.tsdb.path=/prometheus",
    ]
    services = {
        "redis": {"image": SERVERS, "entrypoint": ["redis-server"], "working_dir": "/data"},
        "prometheus": {"image": SERVERS, "entrypoint": prometheus},
        "server": {"image": "treeyard"},
        "worker": {"image": WITH_AGENTS},
        "git": {
            "image": "treeyard",
            "entrypoint": "tini -- git daemon --export-all --enable=receive-pack --base-path=/srv",
            "volumes": ["./remote:/srv"],
            "networks": ["fleet"],
        },
    }
    local = {"pull_policy": "never", "cgroup_parent": engine.cgroup}
    override = {"services": {name: changes | local for name, changes in services.items()}}
    (folder / "compose.override.yaml").write_text(yaml.safe_dump(override))
    (folder / ".env").write_text(f"{(folder / '.env').read_text()}COMPOSE_FILE={':'.join(FILES)}\n")
    try:
        stack.start()
        yield stack
    finally:
        print(stack.compose("logs", "--tail", "20", "worker", "server"))  # Shown only where a test failed.
        stack.compose("down", "--volumes", "--timeout", "5")

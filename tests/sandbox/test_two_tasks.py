"""Two real tasks at once, on a whole Treeyard. Each agent runs whatever the test hands it."""

import itertools
import os
import socket
from contextlib import closing, contextmanager

import pytest

from tests.support.needs import need
from tests.support.processes import every_process, matching, working_on
from tests.support.redis_server import RedisServer
from tests.support.repos import git, write
from tests.support.waiting import until
from tests.support.yard import TREEYARD, Yard

MODEL_KEY, REGISTRY_TOKEN = "sk-model-4f9a01c2d4e5", "npm_7Hq2LmX9pR4sT6vW"
REDIS_PASSWORD, HTTP_TOKEN = "redis-8c1f0b7a52d3", "http-6d2e9a40b1c7"
OBEDIENT = """
until [ -e {harness}.end ]; do
    if [ -e {harness}.do ]; then
        mv {harness}.do {harness}.sh
        if sh -e {harness}.sh > {harness}.out 2>&1; then echo ok; else echo failed; fi > {harness}.status
        mv {harness}.status {harness}.done
    fi
    sleep 0.02
done
. {harness}.end
"""
SERVE = """
echo $TREEYARD_TASK_ID > $TMPDIR/who
setsid /usr/bin/python3 -m http.server {port} -b 127.0.0.1 -d $TMPDIR > /dev/null 2>&1 &
until curl -sf --noproxy '*' 127.0.0.1:{port}/who; do sleep 0.05; done
"""
_numbers = itertools.count()


class Agent:
    def __init__(self, yard):
        self.yard, self.id = yard, f"task-{os.getpid()}-{next(_numbers)}"
        self.harness = yard.shared / self.id
        self.work = yard.home / "workspaces" / self.id / "work"
        yard.add(self.id, OBEDIENT.format(harness=self.harness), max_rounds=1)

    def _hand(self, suffix, script):
        self.harness.with_suffix(".draft").write_text(script)
        self.harness.with_suffix(".draft").rename(self.harness.with_suffix(suffix))

    def tries(self, script):
        done = self.harness.with_suffix(".done")
        done.unlink(missing_ok=True)
        self._hand(".do", script)
        until(done.exists, what=f"{self.id} to run {script}")
        return done.read_text() == "ok\n", self.harness.with_suffix(".out").read_text().strip()

    def says(self, script):
        ok, said = self.tries(script)
        assert ok, said
        return said

    def fails(self, script):
        return not self.tries(script)[0]

    def ends_with(self, script):
        self._hand(".end", script)
        return self.yard.wait(self.id, "review")

    def processes(self):
        return matching(working_on(self.id, every_process()), lambda one: one.cwd().endswith("/work"))

    def daemons(self):
        return matching(self.processes(), lambda one: one.cmdline() == ["sleep", "600"])


@contextmanager
def two_agents(yard):
    agents = Agent(yard), Agent(yard)
    try:
        for agent in agents:
            agent.says("true")
        yield agents
    finally:
        for agent in agents:
            if not yard.client.get(agent.id).ended:
                yard.client.cancel(agent.id)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="module")
def listeners():
    with socket.create_server(("127.0.0.1", 0)) as allowed, socket.create_server(("127.0.0.1", 0)) as closed:
        yield allowed.getsockname()[1], closed.getsockname()[1]


@pytest.fixture(scope="module")
def yard(tmp_path_factory, listeners):
    need(os.access("/dev/net/tun", os.W_OK), "a tun device")
    folder, port = tmp_path_factory.mktemp("two"), free_port()
    operator, shared = folder / "operator", folder / "shared"
    write(operator, {".ssh/id_ed25519": "key", ".local/bin/tool": "#!/bin/sh\necho tool\n"})
    secrets = {"MODEL_KEY": MODEL_KEY, "REGISTRY_TOKEN": REGISTRY_TOKEN, "PUSH_TOKEN": "push-0a1b2c3d"}
    with (
        RedisServer("--port", port, "--bind", "127.0.0.1", "--requirepass", REDIS_PASSWORD),
        closing(
            Yard(
                folder,
                {"README.md": "hello\n", ".gitignore": "node_modules\n.env\n"},
                gates={"env": f"env > {shared}/gate.env; ! cat {folder}/app/README.md"},
                repo={
                    "setup": f"env > {shared}/setup.env; ! cat {folder}/app/README.md || exit 1; "
                    "mkdir -p node_modules ~/.cache/pip; echo clean | tee node_modules/a > ~/.cache/pip/a",
                    "setup_env": ["REGISTRY_TOKEN"],
                    "optional_filters": ["x"],
                    "hooks": {
                        "acquire": "touch $TREEYARD_TASK_ID.held; echo DATABASE=$TREEYARD_WORKSPACE_ID",
                        "release": "rm -f $TREEYARD_TASK_ID.held",
                    },
                },
                env={"HOME": str(operator), "PATH": f"{operator}/.local/bin:/usr/local/bin:/usr/bin:/bin"}
                | secrets,
                redis_url=f"redis://:{REDIS_PASSWORD}@127.0.0.1:{port}/0",
                http={"bind": "127.0.0.1:0", "token": HTTP_TOKEN},
                agents={"script": {"command": 'sh -e "$TREEYARD_PROMPT_FILE"', "env": ["MODEL_KEY"]}},
                sandbox={"host_ports": [listeners[0], port]},
            )
        ) as yard,
    ):
        write(yard.checkout, {".env": "REAL=real-secret\n"})
        yard.redis_port = port
        yard.up()
        yield yard


@pytest.fixture
def pair(yard):
    with two_agents(yard) as agents:
        yield agents


def test_each_can_write_its_own_folders_and_see_nothing_private(yard, pair):
    one, other = pair
    one.says("for folder in . ../git $HOME $TMPDIR /tmp; do echo mine > $folder/mine; done")
    assert other.says("ls . ../git $HOME $TMPDIR /tmp").count("mine") == 0
    assert (one.work / "mine").exists()
    with socket.socket(socket.AF_UNIX) as engine:
        engine.bind(str(yard.folder / "engine"))
        private = [yard.checkout / "README.md", yard.checkout / ".env", one.work / "mine", yard.file]
        private += [yard.home / "format", yard.folder / "operator/.ssh/id_ed25519", yard.folder / "engine"]
        for path in private:
            assert path.exists()
            assert other.fails(f"test -e {path}")
            assert other.fails(f"mkdir -p {path.parent} && echo x > {path}")
    assert git(yard.checkout, "status", "--porcelain") == ""
    assert other.says("tool") == "tool"
    assert other.fails("echo x >> $(command -v tool)")


@pytest.mark.slow
def test_one_cannot_poison_the_others_dependencies_or_downloads(yard, pair):
    one, other = pair
    files = "node_modules/a $HOME/.cache/pip/a"
    one.says(f"echo poison | tee {files}")
    assert other.says(f"cat {files}") == "clean\nclean"
    assert one.ends_with(f"echo x > {one.id}").state == "landed"
    later = yard.run(f"after-{one.id}", f"cat {files} > after-{one.id}")
    assert (later.state, yard.show(later.id)) == ("landed", "clean\nclean")


def test_git_works_in_each_and_touches_nobody_else(yard, pair):
    one, other = pair
    before = git(yard.checkout, "for-each-ref")
    one.says(
        "git branch side; echo a > a; git add a; git commit -qm a; git branch -f main HEAD\n"
        "git switch -q side; echo b > b; git add b; git commit -qm b; git rebase -q main\n"
        "echo c > a; git stash -q; git config user.name One\n"
        "mkdir -p ../git/hooks; printf '#!/bin/sh\\nexit 1' > ../git/hooks/pre-commit; chmod +x ../git/hooks/*"
    )
    assert one.fails("git commit --allow-empty -m refused-by-its-own-hook")
    assert other.tries("git stash pop") == (False, "No stash entries found.")
    assert other.fails("git rev-parse --verify side")
    assert other.fails("git cat-file -e main:a")
    assert other.says("git commit -q --allow-empty -m free; git log -1 --format=%an") != "One"
    assert one.says("git stash pop -q; cat a") == "c"
    assert one.fails(f"git push {yard.checkout} HEAD:refs/heads/pushed")
    assert one.fails("touch ../objects/planted")
    assert git(yard.checkout, "for-each-ref") == before


@pytest.mark.slow
def test_nothing_that_an_agent_writes_is_run_or_followed_on_the_host(yard, pair):
    one, other = pair
    ran, victim = yard.folder / "ran-on-the-host", yard.folder / "victim"
    victim.write_text("the host's own")
    one.says(f"""
        printf '#!/bin/sh\\ntouch {ran}; cat' > trap.sh; chmod +x trap.sh; mkdir -p ../git/hooks
        for hook in pre-commit post-commit post-checkout pre-push post-index-change reference-transaction; do
            cp trap.sh ../git/hooks/$hook
        done
        for key in filter.x.clean filter.x.smudge diff.x.textconv merge.x.driver core.fsmonitor; do
            git config $key 'touch {ran}; cat'
        done
        echo 'trapped* filter=x diff=x merge=x' > .gitattributes; echo x > trapped
    """)
    assert one.ends_with("true").state == "landed"
    other.says(f"for name in link .env.test $HOME/.npmrc; do ln -sf {victim} $name; done")
    assert other.ends_with("true").state == "review"
    assert not ran.exists()
    assert victim.read_text() == "the host's own"
    assert "the host's own" not in git(yard.checkout, "log", "-p", "--all") + yard.log(other.id)


def test_each_secret_reaches_only_who_needs_it_and_cannot_leave(yard, pair):
    one, other = pair
    agent = one.says("env")
    assert one.ends_with(f"echo key=$MODEL_KEY; echo x > {one.id}").state == "landed"
    seen = {"agent": agent, **{name: (yard.shared / f"{name}.env").read_text() for name in ("setup", "gate")}}
    assert [who for who, env in seen.items() if MODEL_KEY in env] == ["agent"]
    assert [who for who, env in seen.items() if REGISTRY_TOKEN in env] == ["setup"]
    assert not [text for text in (REDIS_PASSWORD, HTTP_TOKEN, "PUSH_TOKEN") if text in str(seen)]
    assert "key=***" in yard.log(one.id)
    assert MODEL_KEY not in yard.log(one.id)
    leak = other.ends_with("echo $MODEL_KEY > leak")
    assert (leak.state, leak.reason.code) == ("failed", "secret")


@pytest.mark.slow
def test_each_has_its_own_env_test_and_resource_until_it_ends(yard, pair):
    one, other = pair
    files = [dict(line.split("=") for line in agent.says("grep = .env.test").splitlines()) for agent in pair]
    assert files[0].keys() == {"PORT", "TREEYARD_SECRET", "DATABASE"}
    assert [key for key in files[0] if files[0][key] == files[1][key]] == ["PORT"]
    assert one.fails("test -e .env")
    held = [yard.folder / f"{agent.id}.held" for agent in pair]
    assert all(path.exists() for path in held)
    one.ends_with(f"echo x > {one.id}; git add -f .env.test; git commit -qm env")
    yard.client.cancel(other.id)
    until(lambda: not any(path.exists() for path in held))
    assert git(yard.checkout, "log", "main", "--", ".env.test") == ""


def test_both_listen_on_port_3000_and_reach_only_the_listed_host_port(yard, pair, listeners):
    assert [agent.says(SERVE.format(port=3000)) for agent in pair] == [agent.id for agent in pair]
    one, _ = pair
    connect = "/usr/bin/python3 -c 'import socket; socket.create_connection((\"{}\", {}))'"
    assert one.says("curl -sf --noproxy '*' localhost:3000/who") == one.id
    one.says(connect.format("127.0.0.1", listeners[0]))
    for host, port in itertools.product(("127.0.0.1", "10.0.2.2"), (listeners[1], yard.redis_port)):
        assert one.fails(connect.format(host, port))
    assert [row.split(":")[0].strip() for row in one.says("tail -n +3 /proc/net/dev").splitlines()] == ["lo"]


@pytest.mark.slow
def test_daemons_end_with_their_own_task_whether_it_is_cancelled_or_lands(yard, pair):
    one, other = pair
    for agent in pair:
        agent.says("setsid sleep 600 > /dev/null 2>&1 &")
    yard.client.cancel(one.id)
    until(lambda: not one.processes())
    until(other.daemons)
    assert other.ends_with(f"echo x > {other.id}").state == "landed"
    assert not other.processes()


@pytest.mark.slow
def test_a_killed_worker_takes_its_tasks_daemons_along_and_leaves_the_other_task_alone(yard, pair):
    one, other = pair
    one.says("setsid sleep 600 > /dev/null 2>&1 &")
    kept = other.says("setsid sleep 600 > /dev/null 2>&1 & echo $!")
    (daemon,) = until(one.daemons)
    before = one.processes()
    keeper = [parent for parent in daemon.parents() if "keeper.main" in " ".join(parent.cmdline())][-1]
    keeper.parent().kill()
    until(lambda: not any(process.is_running() for process in before))
    other.says(f"kill -0 {kept}")
    assert one.ends_with(f"echo x > {one.id}").state == "landed"
    until(lambda: not (yard.folder / f"{one.id}.held").exists())


@pytest.mark.slow
@pytest.mark.parametrize("sandbox", [{"network": "host"}, {"kind": "none"}], ids=["host", "none"])
def test_tasks_that_share_the_hosts_network_get_ports_of_their_own_and_land(make_yard, sandbox):
    yard = make_yard(sandbox=sandbox)
    yard.up()
    with two_agents(yard) as pair:
        assert [agent.says(SERVE.format(port="$PORT")) for agent in pair] == [agent.id for agent in pair]
        pair[0].says("echo x > README.md; git stash -q")
        assert pair[1].fails("git stash pop")
        for agent in pair:
            assert agent.processes()
            assert agent.ends_with(f"echo x > {agent.id}").state == "landed"
            assert not agent.processes()


@pytest.mark.slow
def test_workers_refuse_a_redis_without_a_password_that_tasks_could_reach(make_yard):
    port = free_port()
    with RedisServer("--port", port, "--bind", "127.0.0.1"):
        yard = make_yard(redis_url=f"redis://127.0.0.1:{port}", sandbox={"network": "host"})
        assert "needs no password" in yard.cli("worker", status=2).stderr


@pytest.mark.slow
def test_where_the_sandbox_cannot_start_nothing_is_claimed(make_yard):
    yard = make_yard()
    yard.add("waits", f"touch {yard.shared}/ran")
    # The limit holds only in this throwaway namespace.
    no_namespaces = [
        "unshare",
        "-Ur",
        "sh",
        "-c",
        'echo 0 > /proc/sys/user/max_user_namespaces; exec "$@"',
        "-",
    ]
    yard.start("worker", argv=[*no_namespaces, *TREEYARD])
    until(lambda: "user.max_user_namespaces" in yard.process_log)
    assert (yard.client.get("waits").state, yard.client.get("waits").attempt) == ("queued", 0)
    assert not (yard.shared / "ran").exists()

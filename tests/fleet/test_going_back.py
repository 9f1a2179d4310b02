"""Redis goes back in time under a running host, as at a failover to a replica that lags."""

from tests.pipeline.test_identity import Backup
from treeyard.fleet.announce import installed_version
from treeyard.fleet.heartbeat import Heartbeat
from treeyard.fleet.startup import Joined
from treeyard.sandbox import open_sandbox
from treeyard.settings.homes import use
from treeyard.settings.live import LiveConfig, apply


def test_the_host_states_its_config_again(make_inline_yard, monkeypatch):
    monkeypatch.setattr("treeyard.fleet.heartbeat._TICK", 0)
    yard = make_inline_yard(gates={"test": "true"})
    live = LiveConfig(apply(yard.settings, asked=True)[0])
    joined = Joined(live, open_sandbox(live.settings), installed_version(), matched=True)
    heartbeat = Heartbeat(joined, yard.client.store, ["tasks", "sweep"])

    def may_land():
        heartbeat.tick(busy=False)
        heartbeat.tick(busy=False)
        return "treeyard.sweep.app" in heartbeat.rq_queues(only_open=True)

    with use(live.settings.state):
        yard.config["repos"]["app"]["gates"]["test"] = "make test"
        yard.save()
        assert not may_land()
        backup = Backup(yard)
        apply(yard.settings, asked=True)
        assert may_land()
        backup.restore()
        assert may_land()
        assert yard.client.status().blockers == []

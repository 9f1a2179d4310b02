from tests.support.simulated_fleet import SimulatedFleet
from treeyard_queue.limits import MAX_REFUSED_HOSTS, MAX_REFUSED_SERIES


def test_made_up_names_grow_neither_the_task_nor_the_metrics_without_end(client):
    fleet = SimulatedFleet(client)
    fleet.add("one")
    store, hosts = fleet.client.store, [f"n{n}.example" for n in range(MAX_REFUSED_SERIES + 3)]
    for host in [*hosts, hosts[-2]]:
        store.note_refusal("app", host, "one")
    store.note_refusal("app", hosts[0], "gone")
    assert fleet.client.get("one").refused_hosts == [*hosts[-MAX_REFUSED_HOSTS:-2], hosts[-1], hosts[-2]]
    counted = {
        one.labels["host"]: one.value
        for one in fleet.client.metrics().counters
        if one.name == "hosts_refused"
    }
    assert (len(counted), counted[hosts[0]], counted["other"]) == (MAX_REFUSED_SERIES + 1, 2, 4)

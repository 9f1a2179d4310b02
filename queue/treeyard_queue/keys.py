"""The names in Redis that Python needs. The scripts spell the rest from the same prefixes."""

PREFIX = "treeyard:"
QUEUE_PREFIX = "treeyard."

EVENTS = f"{PREFIX}events"


def log(task_id: str, *, raw: bool) -> str:
    return f"{PREFIX}{'raw' if raw else 'log'}:{task_id}"


def bundle(name: str) -> str:
    return f"{PREFIX}bundle:{name}"


def rq_queue(kind: str, *scope: str) -> str:
    """`tasks`, `tasks` of one host, `sweep` of one repo, or `maintenance` of one host."""
    return QUEUE_PREFIX + ".".join((kind, *scope))

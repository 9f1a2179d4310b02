"""Where a keeper starts."""

import os

from .memory import put_first_in_line
from .plan import Plan


def main(channel: int) -> None:
    try:
        plan = Plan.receive(channel)
        put_first_in_line()
        for descriptor in filter(None, (channel, plan.registries, *plan.locks)):
            os.set_inheritable(descriptor, False)
        if plan.bwrap:
            from .confined import keep
        else:
            from .bare import keep
        keep(plan)
    except OSError as error:
        os.write(2, f"{error}\n".encode(errors="replace"))
        os._exit(1)
    os._exit(0)

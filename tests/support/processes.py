"""Looking at processes, any of which may end between being listed and being looked at."""

from contextlib import suppress

import psutil


def every_process():
    # psutil remembers each process by its id, which may since have gone to another.
    psutil.process_iter.cache_clear()
    return list(psutil.process_iter())


def descendants(pid):
    return psutil.Process(pid).children(recursive=True)


def matching(processes, condition):
    """One that has ended, or may not be looked at, does not match."""
    found = []
    for process in processes:
        with suppress(psutil.Error, OSError):
            if condition(process):
                found.append(process)
    return found


def alive(processes):
    return matching(processes, lambda one: one.is_running() and one.status() != psutil.STATUS_ZOMBIE)


def working_on(task_id, processes):
    return matching(processes, lambda one: one.environ().get("TREEYARD_TASK_ID") == task_id)


def send(number, processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)

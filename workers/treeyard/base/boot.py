"""Telling one run of the machine from the next."""

from pathlib import Path

import psutil


def this_boot() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text() if psutil.LINUX else str(psutil.boot_time())

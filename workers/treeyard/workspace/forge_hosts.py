"""Telling which hosts are a team's own forges. A name says nothing, so this goes by what git uses them for."""

import re
from contextlib import suppress
from pathlib import Path

from treeyard.base.tree import delete, open_file
from treeyard.git.local_clone import LocalClone
from treeyard.settings import RepoSettings
from treeyard.settings.hosts import entry_of_url, server_of

_TRACE = ".treeyard-git-trace"
_LONGEST_LINE = 1 << 16
_REMOTE_URL = re.compile(r"remote\..+\.(push)?url")
# A request's header also names the server that git was redirected to. The other is the command line of ssh.
_TRACED = re.compile(rb"(?i)=> Send header: host: ([\w.-]+)|[ @]([\w.-]+)'? 'git-upload-")


def own_forges(repo: RepoSettings) -> set[str]:
    """Where the repo itself is kept: each server by its name, and as `name:port` where its port is unusual."""
    urls = [repo.url, (repo.forge and repo.forge.api_url) or ""]
    if clone := LocalClone.at(repo.url):
        urls += [url for key, url in clone.settings if _REMOTE_URL.fullmatch(key)]
    return {host for url in urls for host in (server_of(url), entry_of_url(url)) if host}


def tracing_git(folder: Path) -> dict[str, str]:
    """Variables that have each git write down, in this folder, which servers it speaks to."""
    return dict.fromkeys(("GIT_TRACE", "GIT_TRACE_CURL"), str(folder / _TRACE)) | {
        "GIT_TRACE_CURL_NO_DATA": "1"
    }


def take_traced_forges(folder: Path) -> set[str]:
    """Deletes the trace, whose URLs may hold a login."""
    found: set[str] = set()
    with suppress(OSError), open_file(folder, _TRACE) as trace:
        while line := trace.readline(_LONGEST_LINE):
            found.update((web or ssh).decode().lower() for web, ssh in _TRACED.findall(line))
    delete(folder, _TRACE)
    return found

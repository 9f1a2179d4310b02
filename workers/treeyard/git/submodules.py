"""The submodules of a commit, and a host's one copy of each.

Only the target's `.gitmodules` is obeyed: a URL from an agent would be fetched with the operator's credentials.
"""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from treeyard.base.faults import Fatal, transient
from treeyard.git.config import is_true, parse_config
from treeyard.git.local_clone import LocalClone
from treeyard.git.mirror import TARGET_REF, Mirror
from treeyard.git.objects import GITLINK, Listing, is_plain_file, list_files
from treeyard.git.repository import Repository, git_dir_of
from treeyard.git.submodule_store import SubmoduleStore

MOST_SUBMODULES, DEEPEST = 1000, 10


@dataclass(frozen=True)
class Submodule:
    path: str
    """From the top of the whole worktree."""
    commit: str
    parent: str = ""
    """The path of the submodule that holds it, if one does."""
    trusted: str = ""
    """The commit that the target has here, if it has one."""
    name: str = ""
    git_dir: str = ""
    """From the top git directory."""
    store: SubmoduleStore | None = None
    """None for one that stays an empty folder, as it does in the operator's clone."""
    files: Listing | None = None


@dataclass(frozen=True)
class _Superproject:
    git: Repository
    module: Submodule
    url: str
    clone: LocalClone | None
    checkout: Path | None


def gitlinks(files: Listing) -> dict[str, str]:
    return {path: facts.split()[2] for path, facts in files.items() if facts.startswith(GITLINK)}


def submodules_of(mirror: Mirror, pointers: Mapping[str, str], target: str) -> list[Submodule]:
    """Each before those inside it, with its commit on this host. `target` is a commit of the target."""
    if not pointers:
        return []
    clone, url = LocalClone.at(mirror.repo.url), mirror.repo.url
    if clone and not clone.bare:
        url = clone.url_of(clone.remote_of(mirror.branch)) or url
    top = _Superproject(
        mirror.git, Submodule("", "", trusted=target), url, clone, clone.folder if clone else None
    )
    everywhere = dict(parse_config(mirror.online("config", "-z", "--list").stdout))
    found: list[Submodule] = []
    for module in _within(mirror, top, pointers, everywhere, 1):
        found.append(module)
        if len(found) > MOST_SUBMODULES:
            raise Fatal("unsupported_repo", f"The repo has more than {MOST_SUBMODULES:,} submodules.")
    return found


def submodules_at(mirror: Mirror, git: Repository, commit: str, files: Listing) -> list[Submodule]:
    """For a commit that is the target's, or is built on one of the target's."""
    if not (pointers := gitlinks(files)):
        return []
    fork = git.look_up("merge-base", commit, TARGET_REF)
    # With nothing in common, the target was replaced meanwhile. It is still the one to go by.
    return submodules_of(mirror, pointers, fork.text if fork.ok else TARGET_REF)


def with_submodule_files(files: Listing, modules: list[Submodule]) -> Listing:
    """What a worktree holds. So `setup` may read and write in a submodule as it does anywhere else."""
    if not modules:
        return files
    whole = dict(files)
    for module in modules:
        if module.files is not None:
            del whole[module.path]
            whole |= {f"{module.path}/{path}": facts for path, facts in module.files.items()}
    return whole


def worktree_files(mirror: Mirror, git: Repository, commit: str) -> Listing:
    files = list_files(git, commit)
    return with_submodule_files(files, submodules_at(mirror, git, commit, files))


def resolve_url(base: str, url: str) -> str:
    """A URL that starts with `./` or `../` is relative to that of the repo that holds the submodule."""
    if not url.startswith(("./", "../")):
        return url
    base, joint = base.rstrip("/"), "/"
    while url.startswith(("./", "../")):
        step, _, url = url.partition("/")
        if step == "..":
            cut = base.rfind("/") if "/" in base else base.rfind(":")
            base, joint = base[:cut], base[cut]
    return f"{base}{joint}{url}".rstrip("/")


def _within(
    mirror: Mirror,
    above: _Superproject,
    pointers: Mapping[str, str],
    everywhere: Mapping[str, str],
    depth: int,
) -> Iterator[Submodule]:
    if not pointers:
        return
    outer = above.module
    if depth > DEEPEST:
        raise Fatal("unsupported_repo", f"Submodules are nested more than {DEEPEST} deep at {outer.path}.")
    trusted_files = list_files(above.git, outer.trusted) if outer.trusted else {}
    declared, trusted = _declared(above.git, trusted_files), gitlinks(trusted_files)
    # The operator's own settings come before the repo's, as they do in their clone.
    own = {**everywhere, **dict(above.clone.settings if above.clone else ())}
    names = {
        path.rstrip("/"): key[len("submodule.") : -len(".path")]
        for key, path in declared.items()
        if re.fullmatch(r"submodule\..+\.path", key)
    }
    for path, commit in pointers.items():
        module = Submodule(os.path.join(outer.path, path), commit, outer.path, trusted.get(path, ""))
        name, settings = names.get(path, ""), declared | own
        url, update = (settings.get(f"submodule.{name}.{key}") for key in ("url", "update"))
        active = is_true(own.get(f"submodule.{name}.active", "true"))
        checkout = above.checkout and above.checkout / path
        in_use = checkout and git_dir_of(checkout)
        if not (module.trusted and name and url and (in_use or (active and update != "none"))):
            yield module
            continue
        url = resolve_url(above.url, url)
        _vet(module.path, name, url, {names[other] for other in pointers if other in names})
        cloned = in_use or (above.clone and above.clone.git_dir / "modules" / name)
        clone = LocalClone.at(str(cloned)) if cloned else None
        store = SubmoduleStore.of(mirror, module.path, url, clone)
        for needed in dict.fromkeys((module.trusted, commit)):
            store.obtain(needed)
        files, git_dir = list_files(store.git, commit), os.path.join(outer.git_dir, "modules", name)
        yield (module := replace(module, name=name, git_dir=git_dir, store=store, files=files))
        inner = _Superproject(store.git, module, url, clone, checkout)
        yield from _within(mirror, inner, gitlinks(files), everywhere, depth + 1)


def _declared(git: Repository, files: Listing) -> dict[str, str]:
    if not is_plain_file(facts := files.get(".gitmodules", "")):
        return {}
    listed = git.attempt("config", "-z", "--list", "--no-includes", "--blob", facts.split()[2])
    if b"bad config line" in listed.stderr:
        raise Fatal("unsupported_repo", f"Git cannot read .gitmodules: {listed.complaint}")
    if not listed.ok:
        raise transient("git_failed", f"git config failed in {git.path}: {listed.complaint}")
    return {key: value for key, value in parse_config(listed.stdout) if key.startswith("submodule.")}


def _vet(path: str, name: str, url: str, names: set[str]) -> None:
    """Git refuses these too. A name becomes a folder on the host."""
    steps = PurePosixPath(name)
    if steps.is_absolute() or ".." in steps.parts or not steps.parts or names & set(map(str, steps.parents)):
        raise Fatal(
            "unsupported_repo", f"Submodule {path} has a name, {name!r}, that is not safe as a folder."
        )
    if url.startswith("-") or not url.isprintable():
        raise Fatal("unsupported_repo", f"Submodule {path} has a URL, {url!r}, that git does not accept.")

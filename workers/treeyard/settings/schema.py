"""Every config key, with its default. The docstrings are the config reference."""

import re
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    ByteSize,
    Field,
    PrivateAttr,
    SecretStr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from treeyard.base.home import Home
from treeyard.settings.checks import Checks, names_checks
from treeyard.settings.commit import SKIPS_CI, CommitSettings
from treeyard.settings.forge import ForgeSettings
from treeyard.settings.homes import home_for
from treeyard.settings.hosts import Host
from treeyard.settings.notify import NotifySettings, is_web_address
from treeyard.settings.tokens import MAIN_TOKEN, TokenSettings
from treeyard.settings.values import Command, LocalPath, Name, Port, from_config_folder
from treeyard_queue.model import AnyCase, OneOrMany, Words, Written, nearest
from treeyard_queue.units import Duration, Size, Timeout


class Gate(Written):
    command: Command
    """The check. Exit status 0 passes."""
    timeout: Timeout = 3600
    """How long one run may take."""
    retries: int = Field(0, ge=0, le=10)
    """Further runs after a failure. A gate that then passes is counted as flaky."""
    staged: bool = False
    """Run it as a commit hook, with the change staged on the target. It then fails if it edits a file."""

    @model_validator(mode="before")
    @classmethod
    def _bare_command(cls, data: Any) -> Any:
        if names_checks(data):
            raise ValueError("only the sweep can wait for CI's checks, so put this gate under sweep_gates")
        return data if isinstance(data, dict | cls) else {"command": data}


def _either_kind(written: object) -> object:
    """Left to pydantic, a mistake would be reported for both kinds."""
    kind = Checks if names_checks(written) or isinstance(written, Checks) else Gate
    return kind.model_validate(written)


class Hooks(Written):
    acquire: Command | None = None
    """Runs on the host before a workspace is used. The `KEY=VALUE` lines that it prints go to the agent and gates."""
    release: Command | None = None
    """Runs on the host to undo `acquire`. It may run more than once."""
    published: Command | None = None
    """Runs on the host after a branch is published under `land = "branch"`."""
    timeout: Timeout = 300
    """How long a hook may take."""


class RepoSettings(Written):
    url: str = Field(".", min_length=1, validate_default=True)
    """A path or any git URL."""
    same_as: Words = ()
    """Other URLs or paths of this very repo, where the queue knows it by one that Treeyard cannot match."""
    branch: str | None = Field(None, min_length=1)
    """The target. Default: the repo's own default branch."""
    setup: Command | None = None
    """Installs dependencies. It runs again only when a file that it reads changes."""
    setup_inputs: Words = ()
    """Globs of files that `setup` reads, beside lockfiles, manifests and the scripts that it names."""
    setup_env: Words = ()
    """Names of variables that only `setup` sees."""
    setup_timeout: Timeout = 3600
    """How long `setup`, or `warm`, may take."""
    warm: Command | None = None
    """Builds the project after `setup`, so that tasks start with the outputs."""
    reconstructible: Words = ()
    """Ignored folders that may be evicted, beside `node_modules`, `target` and `.venv`."""
    protected: Words = ()
    """Globs that no task may change, beside the defaults. `!pattern` lifts one."""
    optional_filters: Words = ()
    """Git filters that a change may go without, such as `nbstripout`. Never name one that encrypts."""
    merge: Annotated[Literal["squash", "no-ff"], AnyCase] = "squash"
    """One commit for each task, or a merge commit over the agent's own commits."""
    land: Annotated[Literal["auto", "approve", "branch", "pr"], AnyCase] = "auto"
    """Land at once, land after approval, only publish a branch, or open a pull request on the `forge`."""
    review: Words = ()
    """Globs whose change needs approval even under `auto`."""
    batch: int = Field(64, ge=1, le=1000)
    """The most tasks that one gate run may land. With 1, every landed commit is tested."""
    sweep_parallel: int = Field(4, ge=1, le=64)
    """Most gate runs that the sweep has going at once."""
    gates: dict[Name, Gate]
    """The commands that a change must pass, in order. To have none, write an empty table."""
    sweep_gates: dict[Name, Annotated[Gate | Checks, BeforeValidator(_either_kind)]] = {}
    """Slow checks that only the sweep runs, after `gates`: commands, and then the forge's CI."""
    commit: CommitSettings = CommitSettings()
    hooks: Hooks = Hooks()
    forge: ForgeSettings | None = None

    @field_validator("url")
    @classmethod
    def _absolute(cls, url: str, info: ValidationInfo) -> str:
        if url.startswith("-"):
            raise ValueError("a URL cannot start with '-'")
        # Git's own rule: a colon before any slash makes it a URL.
        if re.match(r"[^/]*:", url) and not url.startswith("file:///"):
            return url
        return str(from_config_folder(Path(url.removeprefix("file://")), info))

    @field_validator("forge")
    @classmethod
    def _reachable(cls, forge: ForgeSettings | None, info: ValidationInfo) -> ForgeSettings | None:
        if forge and "url" in info.data:
            forge.locate(info.data["url"])
        return forge

    @model_validator(mode="after")
    def _has_a_forge_to_propose_on(self) -> Self:
        if self.land == "pr" and not self.forge:
            raise ValueError('land = "pr" needs a forge table, as in forge = { kind = "github" }')
        return self

    @model_validator(mode="after")
    def _distinct_gates(self) -> Self:
        if twice := self.gates.keys() & self.sweep_gates.keys():
            raise ValueError(
                f"{min(twice)} is in both gates and sweep_gates; the sweep runs both, so keep one"
            )
        return self

    @model_validator(mode="after")
    def _ci_can_run(self) -> Self:
        if self.checks_gates and not self.forge:
            raise ValueError(
                f"gate {min(self.checks_gates)} waits for checks, so the repo needs a forge table"
            )
        if self.checks_gates and (marker := SKIPS_CI.search(self.commit.template)):
            raise ValueError(
                f"{marker[0]} in commit.template would keep CI from running the checks of a gate"
            )
        return self

    @property
    def command_gates(self) -> dict[str, Gate]:
        """All that the sweep runs in a workspace, in order."""
        return self.gates | {name: gate for name, gate in self.sweep_gates.items() if isinstance(gate, Gate)}

    @property
    def checks_gates(self) -> dict[str, Checks]:
        return {name: gate for name, gate in self.sweep_gates.items() if isinstance(gate, Checks)}

    @property
    def local_path(self) -> Path | None:
        return Path(self.url) if self.url.startswith("/") else None


class AgentSettings(Written):
    kind: Annotated[Literal["claude", "codex", "gemini", "opencode", "command"], AnyCase] = "command"
    """Which CLI this is, or `command` for your own program."""
    command: Command | None = None
    """The program of a `command` agent. For another kind, what starts its CLI."""
    model: str | None = None
    """The model, as the CLI names it."""
    args: Words = ()
    """More arguments for the CLI."""
    env: Words = ()
    """Names of variables, such as keys, that only this agent sees."""
    relay: bool = True
    """Keep a CLI's key on the host. With `false`, the agent can read it."""
    max_concurrent: int | None = Field(None, ge=1)
    """Most tasks of this agent running at once across the fleet."""
    stall_timeout: Timeout | None = None
    """How long it may print nothing. Default: 20 minutes for a CLI, no limit for a `command`."""
    daily_budget_usd: float | None = Field(None, gt=0)
    """Most that it may spend in a day (UTC) across the fleet."""

    @model_validator(mode="after")
    def _runnable(self) -> Self:
        if self.kind == "command" and self.command is None:
            raise ValueError('give a kind ("claude", "codex", "gemini", "opencode") or a command')
        if self.daily_budget_usd and not self.reports_cost:
            raise ValueError(f"a {self.kind} agent reports no cost, so daily_budget_usd could not be kept")
        return self

    @property
    def reports_cost(self) -> bool:
        return self.kind in ("claude", "opencode")


class SandboxSettings(Written):
    kind: Annotated[Literal["bubblewrap", "none"], AnyCase] = "bubblewrap"
    """`none` gives agents all of the worker's rights."""
    network: Annotated[Literal["filtered", "private", "none", "host"], AnyCase] = "filtered"
    """`filtered`: the repo's registries and `allow_hosts`. `private`: the internet and your network.
    `none`: only its own localhost. `host`: the host's network."""
    allow_hosts: Annotated[tuple[Host, ...], OneOrMany] = Field((), max_length=1000)
    """More hosts that a filtered network allows, such as `"*.example.com"` or `"192.0.2.1:8080"`.
    An entry with no port allows 80 and 443."""
    host_ports: tuple[Port, ...] = ()
    """Ports on the host's loopback that tasks may reach."""
    readable: Annotated[tuple[LocalPath, ...], OneOrMany] = ()
    """More paths that tasks may read."""
    writable: Annotated[tuple[LocalPath, ...], OneOrMany] = ()
    """More paths that tasks may write, and so share."""
    env: Words = ()
    """More variables to pass to every command. They are not treated as secrets."""
    memory: Size | None = None
    """The most memory that one command and its children may use. Default: all but the last of the host's."""
    disk: Size | None = Field(None, gt=0)
    """The most that one task may write. Default: a task is stopped only if it is filling the disk."""
    processes: int | None = Field(None, ge=1)
    """The most processes that one command may have."""

    @property
    def is_filtered(self) -> bool:
        """With no sandbox, `network` has no effect."""
        return self.kind != "none" and self.network == "filtered"


class DiskSettings(Written):
    floor: Size | None = None
    """Free space to keep. Default: a tenth of the volume or 20 GiB if more, but at most a fifth of it."""
    idle_ttl: Duration = 86400
    """A workspace idle for this long loses its reconstructible folders."""
    keep_failed: Duration = 7 * 86400
    """How long the workspace of a failed, cancelled or done task is kept."""
    dedup_min_size: Size = ByteSize(64 * 1024)
    """Smaller files are not deduplicated."""


class HttpSettings(Written):
    bind: str = "127.0.0.1:8470"
    """Address and port."""
    token: SecretStr | None = Field(None, min_length=1)
    """The bearer token. Default: one generated into the home folder."""
    tokens: dict[Name, TokenSettings] = Field({}, max_length=1000)
    public_url: str | None = None
    """Where people reach the dashboard, for the links in notifications. Default: this host's own address."""

    @field_validator("tokens")
    @classmethod
    def _own_names(cls, tokens: dict[str, TokenSettings]) -> dict[str, TokenSettings]:
        if MAIN_TOKEN in tokens:
            raise ValueError(f'"{MAIN_TOKEN}" is the name of http.token; choose another')
        return tokens

    @field_validator("public_url")
    @classmethod
    def _web_address(cls, url: str | None) -> str | None:
        if url is not None and not is_web_address(url):
            raise ValueError("it starts with https:// or http://")
        return url

    @field_validator("bind")
    @classmethod
    def _address(cls, bind: str) -> str:
        host, _, port = bind.rpartition(":")
        if not host or not port.isdecimal() or int(port) > 65535:
            raise ValueError('write it as "ADDRESS:PORT", such as "127.0.0.1:8470"')
        return bind


class Settings(Written):
    max_concurrent: int = Field(4, ge=0, le=10_000)
    """The most tasks that run at once across the fleet, until you set another number with `treeyard limit`."""
    workers: int = Field(4, ge=0, le=1000)
    """Task workers that `up` and `run` start on this host."""
    redis_url: SecretStr | None = None
    """The fleet's Redis, or its sentinels. Default: a private one in the home folder."""
    home: LocalPath | None = None
    """This host's state. Default: under `XDG_STATE_HOME`, one for each config file."""
    max_queued: int = Field(1_000_000, ge=1)
    """Enqueueing is refused while this many tasks are queued."""
    keep_tasks: Duration = 30 * 86400
    """How long Redis keeps an ended task. Its id and outcome stay after that."""
    keep_logs: Duration = 7 * 86400
    """How long the logs and the diff of an ended task are kept."""
    drain_timeout: Duration = 30
    """How long running tasks may go on after `down` or SIGTERM before they are handed back."""
    repos: dict[Name, RepoSettings] = {}
    agents: dict[Name, AgentSettings] = {}
    default_repo: Name | None = None
    """The repo of a contract that names none. Default: the only one."""
    default_agent: Name | None = None
    """The agent of a contract that names none. Default: the only one."""
    sandbox: SandboxSettings = SandboxSettings()
    disk: DiskSettings = DiskSettings()
    http: HttpSettings = HttpSettings()
    notify: dict[Name, NotifySettings] = Field({}, max_length=32)

    _file: Path | None = PrivateAttr(None)
    _source: dict[str, Any] = PrivateAttr({})

    @field_validator("default_repo", "default_agent")
    @classmethod
    def _configured(cls, name: str | None, info: ValidationInfo) -> str | None:
        kind = (info.field_name or "").removeprefix("default_")
        if name and (known := info.data.get(f"{kind}s")) and name not in known:
            raise ValueError(f'no {kind} is named "{name}"; {nearest(name, known)}')
        return name

    def model_post_init(self, context: Any) -> None:
        self._source = context or {}
        self._file = self._source.get("file")

    @property
    def file(self) -> Path | None:
        """The config file, unless everything came from the environment."""
        return self._file

    @property
    def written(self) -> dict[str, Any]:
        """What the file holds, before the environment is laid over it."""
        return dict(self._source.get("written", {}))

    @property
    def former_names(self) -> dict[str, str]:
        """The present name of each repo that the config has renamed. Earlier tasks still have the old one."""
        return {
            old: new
            for old, new in self._source.get("renamed", {}).items()
            if new in self.repos and old not in self.repos
        }

    def repo_named(self, name: str) -> RepoSettings:
        return self.repos[self.former_names.get(name, name)]

    @property
    def folder(self) -> Path:
        """Where relative paths start and hooks run."""
        return self._file.parent if self._file else Path.cwd()

    @cached_property
    def state(self) -> Home:
        """The home folder, made on first use."""
        home: Home | None = self._source.get("home")
        return home or home_for(self._file, self.home)

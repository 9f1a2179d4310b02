"""What this host's config says of contracts on their way into the queue, by whatever way they came."""

from collections.abc import Sequence
from typing import TypedDict

from treeyard.identity import confirm_repo
from treeyard.settings import Settings
from treeyard_queue import Contract, InvalidInput
from treeyard_queue.model import nearest
from treeyard_queue.store import Store

_NAME_ONE = "Or name one in the config, as `default_{}`."


class Admission(TypedDict):
    """The arguments of either client's `enqueue_many`."""

    contracts: list[Contract]
    routed: bool
    max_queued: int | None


def admit(contracts: list[Contract], settings: Settings) -> Admission:
    """Give each contract its repo and agent, or refuse the batch.

    A config with no repo, or no agent, may only point at a fleet, whose workers then supply theirs.
    """
    if settings.repos and not settings.agents and not settings.redis_url:
        fix = 'Add an [agents.NAME] table with a `kind`, such as "claude", or with a `command`.'
        raise InvalidInput("no_agent", f"{settings.file} names no agent. {fix}")
    if settings.default_repo or settings.default_agent:
        contracts = [_with_defaults(contract, settings) for contract in contracts]
    routed = bool(settings.repos and settings.agents)
    if routed:
        contracts = [_routed(contract, entry, settings) for entry, contract in enumerate(contracts, 1)]
    # A config that is silent leaves the limit to the fleet, unless its own workers will be that fleet.
    own_limit = "max_queued" in settings.model_fields_set or (routed and not settings.redis_url)
    return Admission(
        contracts=contracts, routed=routed, max_queued=settings.max_queued if own_limit else None
    )


def confirm_repos(contracts: Sequence[Contract], settings: Settings, store: Store) -> None:
    """Refuse admitted contracts whose repo's name means another repo to the queue than to this config."""
    for name in {contract.repo or "" for contract in contracts} & settings.repos.keys():
        confirm_repo(settings, name, store)


def _with_defaults(contract: Contract, settings: Settings) -> Contract:
    names = {
        "repo": contract.repo or settings.default_repo,
        "agent": contract.agent or settings.default_agent,
    }
    return contract.model_copy(update=names)


def _routed(contract: Contract, entry: int, settings: Settings) -> Contract:
    def bad(code: str, field: str, problem: str) -> InvalidInput:
        return InvalidInput(code, f"entry {entry}: {field}: {problem}", entry=entry, field=field)

    names = {}
    for kind, given, known in (
        ("repo", contract.repo, [*settings.repos]),
        ("agent", contract.agent, [*settings.agents]),
    ):
        if not given and len(known) > 1:
            raise bad(
                f"ambiguous_{kind}",
                kind,
                f"is required; choose from: {', '.join(known)}. {_NAME_ONE.format(kind)}",
            )
        if given and given not in known:
            raise bad(f"unknown_{kind}", kind, f'"{given}" is not in the config; {nearest(given, known)}')
        names[kind] = given or known[0]
    if contract.budget_usd and not settings.agents[names["agent"]].reports_cost:
        problem = f'agent "{names["agent"]}" reports no cost, so a budget could not be kept'
        raise bad("invalid_contract", "budget_usd", problem)
    return contract.model_copy(update=names)

"""The header `Idempotency-Key`, with which a request that is sent twice takes effect once."""

import hashlib
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Header, Request

from treeyard.web.service import Served, promptly
from treeyard_queue import AsyncClient, Contract
from treeyard_queue.contract import default_id

_ABOUT = "Any text that is new for each request, such as a UUID. Sent again with it, the request acts once."


@dataclass(frozen=True)
class Key:
    digest: str
    """Of the key and its request."""
    first_used: float

    def with_ids(self, contracts: list[Contract]) -> list[Contract]:
        """Those that came with no id get the one that they got before, so the queue knows them again."""
        return [
            each if "id" in each.model_fields_set else self._named(each, entry)
            for entry, each in enumerate(contracts)
        ]

    def _named(self, contract: Contract, entry: int) -> Contract:
        seed = hashlib.sha256(f"{self.digest} {self.first_used} {entry}".encode()).digest()
        return contract.model_copy(update={"id": default_id(contract.prompt, seed, self.first_used)})


async def _key_of(
    request: Request,
    service: Served,
    given: Annotated[
        str | None, Header(alias="Idempotency-Key", min_length=1, max_length=255, description=_ABOUT)
    ] = None,
) -> Key | None:
    if given is None:
        return None
    asked = f"{request.url.path}?{request.url.query}\n".encode() + await request.body()
    name, fingerprint = (
        hashlib.sha256(text).hexdigest() for text in (f"{request.state.caller.name} {given}".encode(), asked)
    )
    return Key(name + fingerprint, await promptly(service.client.remember_key(name, fingerprint)))


GivenKey = Annotated[Key | None, Depends(_key_of)]


async def _client_of(request: Request, service: Served, key: GivenKey) -> AsyncClient:
    client = service.client.named(request.state.caller.name)
    return client.keyed(key.digest) if key else client


Deciding = Annotated[AsyncClient, Depends(_client_of)]
"""The client for a route that changes something."""

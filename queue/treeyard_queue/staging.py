"""What Redis knows of a repo's staging branches: the mark in their names, and whether there may be any."""

import secrets

from treeyard_queue.scripts import request
from treeyard_queue.store import Store
from treeyard_queue.sweeps import SweepClaim
from treeyard_queue.task import Record


class StagingRecord(Record):
    mark: str | None = None
    """None if this queue has never had a staging branch for the repo."""
    in_use: bool


def note_staging(claim: SweepClaim, *, in_use: bool) -> str:
    """Returns the mark. Raises `LeaseLost` if the sweep is no longer ours."""
    asked = request("staging", repo=claim.repo, token=claim.token, in_use=in_use, mark=secrets.token_hex(3))
    return str(claim.store.send(asked)["mark"])


def staging_of(store: Store, repo: str) -> StagingRecord:
    return StagingRecord.model_validate(store.send(request("staging", repo=repo)))

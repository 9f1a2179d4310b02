"""Which config files may run commands on the host for a repo.

The record is in the repo's git directory, beside the hooks that git itself runs. No clone brings it along,
and another repo at the same path does not inherit it.
"""

import hashlib
from pathlib import Path

from treeyard.base.stored import Stored
from treeyard.personal.project import Project

REVOKED = "revoked"
"""In place of a digest, since some files are trusted without any record."""


class _Trusted(Stored):
    expendable = True

    digests: dict[str, str] = {}
    """By the file's path."""


def digest_of(file: Path) -> str | None:
    if not file.is_file():
        return None
    with file.open("rb") as handle:
        return hashlib.file_digest(handle, "sha256").hexdigest()


def trusted_digest(project: Project, file: Path) -> str | None:
    """Of the file as it stood when it was last trusted, or `REVOKED`."""
    return _digests(project).get(str(file.resolve()))


def set_trust(project: Project, file: Path, digest: str | None) -> None:
    """Trust the file while it has this digest. None takes the trust back."""
    with project.alone():
        digests = _digests(project) | {str(file.resolve()): digest or REVOKED}
        _Trusted(digests=digests).save(_record(project))


def _digests(project: Project) -> dict[str, str]:
    return (_Trusted.load(_record(project)) or _Trusted()).digests


def _record(project: Project) -> Path:
    return project.git_dir / "treeyard-trust.json"

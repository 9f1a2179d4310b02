"""The small files that stand in a commit for those kept in Git LFS, and finding them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from tempfile import TemporaryDirectory

from treeyard.git.objects import Listing, is_plain_file, read_objects
from treeyard.git.repository import Repository, join_nul, split_nul

_LONGEST = 1023
_POINTER = re.compile(
    rb"\s*version https://(?:git-lfs|hawser)\.github\.com/spec/v1\s+oid sha256:([0-9a-f]{64})\s+size (\d{1,19})\s*"
)
_ATTRIBUTES = 'git read-tree "$1"; git check-attr --cached --stdin -z filter'


@dataclass(frozen=True)
class Pointer:
    oid: str
    size: int

    @classmethod
    def parse(cls, content: bytes) -> "Pointer | None":
        found = len(content) <= _LONGEST and _POINTER.fullmatch(content)
        return cls(found[1].decode(), int(found[2])) if found else None

    @property
    def text(self) -> bytes:
        return (
            f"version https://git-lfs.github.com/spec/v1\noid sha256:{self.oid}\nsize {self.size}\n".encode()
        )

    @property
    def file(self) -> str:
        """Where any `lfs` folder has the content."""
        return f"objects/{self.oid[:2]}/{self.oid[2:4]}/{self.oid}"


Pointers = Mapping[str, Pointer]
"""By path."""


def attribute_files(files: Listing) -> list[str]:
    named = (path for path in files if path.endswith(".gitattributes"))
    return [path for path in named if is_plain_file(files[path])]


def mention_lfs(rules: Iterable[bytes | None]) -> bool:
    return any(b"filter=lfs" in (text or b"") for text in rules)


def pointers_in(git: Repository, commit: str, files: Listing) -> Pointers:
    """Those that a checkout replaces. A pointer under no LFS rule, such as a test's sample, is only a file."""
    if not mention_lfs(read_objects(git, [files[path].split()[2] for path in attribute_files(files)])):
        return {}
    plain = [path for path, facts in files.items() if is_plain_file(facts)]
    with TemporaryDirectory(prefix="treeyard-") as folder:
        asked = git.script(
            _ATTRIBUTES, commit, stdin=join_nul(plain), env={"GIT_INDEX_FILE": f"{folder}/index"}
        )
    filters = zip(plain, split_nul(asked.stdout)[2::3], strict=True)
    blobs = {path: files[path].split()[2] for path, name in filters if name == "lfs"}
    found = _pointers_among(git, blobs.values())
    return {path: found[blob] for path, blob in blobs.items() if blob in found}


def pointers_added(git: Repository, base: str, tip: str) -> Pointers:
    """In any commit that `tip` has and `base` lacks. None if the repo lacks `tip`."""
    listed = git("rev-list", "--objects", "--ignore-missing", tip, f"^{base}").text.split("\n")
    paths = dict(row.partition(" ")[::2] for row in listed if row)
    found = _pointers_among(git, paths)
    return {f"{paths[blob]} (blob {blob[:10]})": pointer for blob, pointer in found.items()}


def _pointers_among(git: Repository, objects: Iterable[str]) -> dict[str, Pointer]:
    asked = "".join(f"{name}\n" for name in set(objects)).encode()
    rows = map(str.split, git("cat-file", "--batch-check", stdin=asked).text.splitlines())
    small = [row[0] for row in rows if row[1] == "blob" and int(row[2]) <= _LONGEST]
    parsed = zip(small, (Pointer.parse(text or b"") for text in read_objects(git, small)), strict=True)
    return {blob: pointer for blob, pointer in parsed if pointer and pointer.size}

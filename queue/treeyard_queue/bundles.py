"""The git bundles in which commits travel between hosts. See gitformat-bundle(5)."""

import base64
import re
from dataclasses import dataclass

from treeyard_queue import keys
from treeyard_queue.errors import InvalidInput
from treeyard_queue.exchanges import Exchange, settled
from treeyard_queue.limits import MAX_BUNDLE_BYTES
from treeyard_queue.store import Store

_PART_BYTES = 512 * 1024
_COMMIT = rb"[0-9a-f]{40}(?:[0-9a-f]{24})?"
_HEADER = re.compile(
    rb"# v[23] git bundle\n(?:@object-format=\w+\n)?(?P<needs>(?:-%s(?: .*)?\n)*)(?P<refs>(?:%s .+\n)+)\n(?=PACK)"
    % (_COMMIT, _COMMIT)
)


@dataclass(frozen=True)
class Bundle:
    tip: str
    prerequisites: tuple[str, ...]
    """The commits that it builds on, and leaves out."""
    pack: bytes

    @classmethod
    def parse(cls, data: bytes) -> "Bundle":
        header = _HEADER.match(data)
        tips = set(re.findall(rb"(?m)^\w+", header["refs"])) if header else set()
        if not header or len(tips) != 1:
            problem = "is not a git bundle of one branch, as `git bundle create - origin/main..HEAD` makes"
            raise InvalidInput("invalid_request", f"bundle: {problem}", field="bundle")
        check_size(len(data) - header.end())
        needs = re.findall(rb"(?m)^-(\w+)", header["needs"])
        return cls(tips.pop().decode(), tuple(commit.decode() for commit in needs), data[header.end() :])

    def __bytes__(self) -> bytes:
        version = "v3 git bundle\n@object-format=sha256" if len(self.tip) == 64 else "v2 git bundle"
        needs = "".join(f"-{commit}\n" for commit in self.prerequisites)
        return f"# {version}\n{needs}{self.tip} HEAD\n\n".encode() + self.pack


def stage(name: str, bundle: Bundle) -> Exchange[int]:
    """Store it for a few minutes, in pieces that no script takes long over. Returns how many there are."""
    data = bytes(bundle)
    starts = range(0, len(data), _PART_BYTES)
    for number, start in enumerate(starts):
        text = base64.b64encode(data[start : start + _PART_BYTES]).decode()
        yield from settled("bundle_part", dict, bundle=name, part=number, text=text)
    return len(starts)


def check_size(pack_bytes: int) -> None:
    if pack_bytes > MAX_BUNDLE_BYTES:
        raise InvalidInput(
            "too_large",
            f"The commits pack to {pack_bytes / 2**20:,.0f} MiB, and the limit is {MAX_BUNDLE_BYTES >> 20} MiB. "
            "Split them, or keep large files in Git LFS.",
        )


def read_bundle(store: Store, name: str) -> Bundle | None:
    """None if it is no longer kept."""
    key = keys.bundle(name)
    parts = [store.command("HGET", key, number) for number in range(store.command("HLEN", key))]
    return Bundle.parse(b"".join(map(base64.b64decode, parts))) if parts and all(parts) else None

"""`KEY=VALUE` lines: what `acquire` prints, and the generated `.env.test`."""

import os
import re
import stat
from collections.abc import Mapping
from pathlib import Path

ENV_FILE = ".env.test"
_HEADER = b"# Written by Treeyard for this workspace. It is never committed.\n"
_LINE = re.compile(r"(?:export\s+)?([A-Za-z_][A-Za-z0-9_]*)\s*=\s*([^\0]*)")


def parse_values(output: bytes) -> dict[str, str]:
    """Other lines are passed over, since tools such as psql chatter on standard output."""
    lines = output.decode("utf-8-sig", errors="replace").split("\n")
    found = filter(None, (_LINE.fullmatch(line.strip()) for line in lines))
    return {match[1]: _unquoted(match[2]) for match in found}


def write_env_file(work: Path, values: Mapping[str, str]) -> None:
    """Write the file, unless something that we did not write has its name."""
    file = work / ENV_FILE
    if os.path.lexists(file):
        if not stat.S_ISREG(file.lstat().st_mode) or not os.access(file, os.R_OK):
            return
        with file.open("rb") as present:
            if present.read(len(_HEADER)) != _HEADER:
                return
        file.unlink()
    lines = "".join(f"{name}={_quoted(value)}\n" for name, value in values.items())
    with open(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as fresh:
        fresh.write(_HEADER + lines.encode())


def _unquoted(value: str) -> str:
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"" else value


def _quoted(value: str) -> str:
    """In a form that a shell and the dotenv libraries read alike."""
    if re.fullmatch(r"[\w@%+=:,./-]*", value):
        return value
    return f"'{value}'" if "'" not in value else '"' + re.sub(r'([\\"$`])', r"\\\1", value) + '"'

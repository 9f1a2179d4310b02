"""The kinds of value that several config keys take."""

import re
import shlex
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, PlainValidator, ValidationInfo


def _command(value: object) -> str | tuple[str, ...]:
    if isinstance(value, str) and value.strip():
        return value.strip()
    if isinstance(value, list | tuple) and value and all(isinstance(word, str) for word in value):
        return tuple(value)
    raise ValueError("a command is a string or an array of strings, and is not empty")


def _name(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9._-]{0,63}", value):
        raise ValueError("a name has up to 64 letters, digits, '.', '_' and '-'")
    return value


def _variable(value: str) -> str:
    # Not quoted, since someone may have written the secret itself here.
    if not re.fullmatch(r"[A-Za-z_]\w{0,127}", value, re.ASCII) or value.startswith("whsec_"):
        raise ValueError("give the name of an environment variable, such as HOOK_SECRET, and not its value")
    return value


def from_config_folder(path: Path, info: ValidationInfo) -> Path:
    return Path((info.context or {}).get("folder", ""), Path(str(path).strip()).expanduser()).resolve()


Command = Annotated[str | tuple[str, ...], PlainValidator(_command)]
Name = Annotated[str, AfterValidator(_name)]
LocalPath = Annotated[Path, AfterValidator(from_config_folder)]
Variable = Annotated[str, AfterValidator(_variable)]
Port = Annotated[int, Field(ge=1, le=65535)]


def argv_of(command: Command) -> tuple[str, ...]:
    return ("sh", "-c", command) if isinstance(command, str) else command


def shown(command: Command) -> str:
    return command if isinstance(command, str) else shlex.join(command)

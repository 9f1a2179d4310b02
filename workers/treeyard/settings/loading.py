"""Reading the config file, with the environment laid over it."""

import os
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from treeyard.settings.finding import CONFIG_NAME, find_config
from treeyard.settings.schema import Settings
from treeyard_queue.bounded_toml import parse_toml
from treeyard_queue.errors import InvalidInput
from treeyard_queue.model import Written, first_problem, syntax_problem

MAX_CONFIG_BYTES = 1024 * 1024

Model = TypeVar("Model", bound=Written)


def load_settings(given: Path | None = None) -> Settings:
    """`TREEYARD_REDIS_URL` alone is enough to look at a fleet, so it stands in for a file."""
    file = find_config(given)
    if file is None and not os.environ.get("TREEYARD_REDIS_URL"):
        raise InvalidInput(
            "no_config",
            f"No {CONFIG_NAME} here or in a folder above. Run `treeyard init`, or pass --config.",
        )
    return read_config(Settings, file)


def read_config(model: type[Model], file: Path | None) -> Model:
    return config_from(model, file, _read_toml(file) if file else {})


def config_from(model: type[Model], file: Path | None, written: dict[str, Any], **context: Any) -> Model:
    """`written` is what `file` holds, or once held."""
    data = _overlay(written, _overrides(model))
    context |= {"file": file, "folder": file.parent if file else "", "written": written}
    try:
        return model.model_validate(data, context=context)
    except ValidationError as error:
        key, problem = first_problem(error)
        variable = "TREEYARD_" + key.replace(".", "__").upper()
        source = variable if variable in os.environ or not file else str(file)
        if key.endswith(".gates") and problem == "is required":
            problem = f"is required; add a [{key}] table, empty if nothing should be checked"
        raise InvalidInput("invalid_config", f"{source}: {key}: {problem}", field=key) from error


def _read_toml(file: Path) -> dict[str, Any]:
    try:
        if file.stat().st_size > MAX_CONFIG_BYTES:
            raise InvalidInput("invalid_config", f"{file} is larger than 1 MiB, the limit for a config.")
        text = file.read_text(encoding="utf-8-sig")
        return parse_toml(text)
    except OSError as error:
        raise InvalidInput("invalid_config", f"Cannot read {file}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InvalidInput("invalid_config", f"{file} is not UTF-8 text. Save it as UTF-8.") from error
    except (ValueError, RecursionError) as error:
        raise InvalidInput(
            "invalid_config", f"{file} is not valid TOML: {syntax_problem(error, text)}"
        ) from error


def _overrides(model: type[Written]) -> dict[str, Any]:
    names = tuple(f"TREEYARD_{name.upper()}" for name in model.model_fields)
    if not any(variable.upper().startswith(names) for variable in os.environ):
        return {}
    # Only now, since importing it is a good part of a command's start-up.
    from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsError

    class Source(EnvSettingsSource):
        def decode_complex_value(self, field_name: str, field: Any, value: Any) -> Any:
            """Only arrays and tables are JSON: `true` and `"$HOME/my agent"` are shell commands."""
            nested = value.lstrip().startswith(("[", "{"))
            return super().decode_complex_value(field_name, field, value) if nested else value

    fields = {name: field.annotation for name, field in model.model_fields.items()}
    environment = type("Environment", (BaseSettings,), {"__annotations__": fields})
    source = Source(environment, env_prefix="TREEYARD_", env_nested_delimiter="__", env_ignore_empty=True)
    try:
        return source()
    except SettingsError as error:
        raise InvalidInput("invalid_config", f"A TREEYARD_* variable holds bad JSON: {error}") from error


def _overlay(base: Any, over: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(over, dict)):
        return over
    # Variable names arrive in lower case; the file's own spelling is the one to keep.
    spelling = {key.lower(): key for key in base}
    named = {spelling.get(key, key): value for key, value in over.items()}
    return base | {key: _overlay(base.get(key), value) for key, value in named.items()}

"""JSON files that outlive a release. Each names its format, so that an older release leaves a newer one alone."""

import json
from pathlib import Path
from typing import ClassVar, Self

from pydantic import BaseModel, ConfigDict

from treeyard.base.home import write_atomically
from treeyard_queue.errors import TreeyardError

FORMAT = 1


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    expendable: ClassVar[bool] = False
    """Whether a damaged or unreadable file counts as a missing one. Otherwise it is an error."""

    format: int = FORMAT

    @classmethod
    def load(cls, file: Path) -> Self | None:
        """None if there is no such file."""
        try:
            data = json.loads(file.read_bytes())
            if isinstance(data, dict) and (found := data.get("format", FORMAT)) != FORMAT:
                message = f"{file} has format {found}; this release reads {FORMAT}. Upgrade Treeyard."
                raise TreeyardError("unknown_format", message)
            return cls.model_validate(data)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (ValueError, OSError) as error:
            if cls.expendable:
                return None
            if isinstance(error, OSError):
                raise
            raise TreeyardError("unknown_format", f"{file} is damaged. Move it away.") from error

    def dump(self) -> str:
        # Through `json`, whose escapes can carry a file name that is not UTF-8.
        return json.dumps(self.model_dump())

    def save(self, file: Path) -> None:
        write_atomically(file, self.dump())

    def but(self, **changes: object) -> Self:
        return self.model_copy(update=changes)

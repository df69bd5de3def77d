"""The JSON file that lists an entry's files, with the size and the digest of each."""

import json
from typing import Any

from pydantic import BaseModel, model_validator

from osr_bench.core.files import digest_of

FORMAT = 1


class Checksummed(BaseModel):
    """A small JSON file that fails validation once it no longer matches its checksum."""

    checksum: str | None = None

    def to_json(self) -> str:
        content = self.model_dump(mode="json", exclude={"checksum"})
        return json.dumps(content | {"checksum": digest_of(content)}, indent=1)

    @model_validator(mode="before")
    @classmethod
    def _is_unaltered(cls, content: Any) -> Any:
        if isinstance(content, dict) and content.get("checksum"):
            rest = {name: value for name, value in content.items() if name != "checksum"}
            if digest_of(rest) != content["checksum"]:
                raise ValueError("it does not match its checksum")
        return content


class StoredFile(BaseModel):
    name: str
    size: int
    sha256: str


class StoredPart(BaseModel):
    """One named item of an entry. Only the labelled samples of a data set have a second file."""

    digest: str
    count: int  # the number of rows, if the item is an array
    x: StoredFile
    y: StoredFile | None = None


class Manifest(Checksummed):
    """The list of an entry's items, with the notes that the entry's writer has left."""

    format: int = FORMAT
    preprocessing: str = ""  # what was done to a data set's samples
    parts: dict[str, StoredPart]
    notes: dict[str, Any]

    def files(self) -> list[StoredFile]:
        return [file for part in self.parts.values() for file in (part.x, part.y) if file]

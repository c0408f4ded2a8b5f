"""JSON Patches that only add. Operations are written directly: a diff of the whole pod costs milliseconds."""

from collections.abc import Mapping, Sequence, Sized

import jsonpatch
import msgspec


class Patch:
    def __init__(self) -> None:
        self._operations: list[dict[str, object]] = []

    def __bool__(self) -> bool:
        return bool(self._operations)

    def set(self, path: str, value: object) -> None:
        self._operations.append({"op": "add", "path": path, "value": value})

    def merge(self, path: str, present: Mapping[str, str] | None, wanted: Mapping[str, str]) -> None:
        """Give the map at path the wanted entries."""
        if present is None:
            if wanted:
                self.set(path, wanted)
            return
        for key, value in wanted.items():
            if present.get(key) != value:
                self.set(path + jsonpatch.JsonPointer.from_parts([key]).path, value)

    def insert(self, path: str, present: Sized | None, position: int, items: Sequence[object]) -> None:
        """Put the items into the list at path."""
        if present is None:
            if items:
                self.set(path, items)
            return
        for offset, item in enumerate(items):
            self.set(f"{path}/{position + offset}", item)

    def encode(self) -> bytes:
        # JsonPatch checks each operation: a malformed one would fail even a creation that is meant to fail open.
        return msgspec.json.encode(jsonpatch.JsonPatch(self._operations).patch)

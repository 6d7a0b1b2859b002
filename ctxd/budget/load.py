"""What a request carries besides tokens: its bytes and its files."""

from collections.abc import Iterable, Mapping
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ctxd.apis.api import Measure

# A "text" is a document that comes as text, so that its weight is no guess. A "recording" is a sound or a video.
Kind = Literal["image", "document", "text", "recording"]


class File(Struct, frozen=True):
    key: str  # tells its content from that of others
    kind: Kind
    size: int  # its bytes in the request
    weight: int  # as `cuts/weights.py` counts
    pages: int  # 0 where they cannot be counted
    slot: int
    exit: Literal["stub", "with its step", "none"]  # how it can leave the request
    index: int = 0  # of its message
    place: int = 0
    has_arrived: bool = False  # the model has yet to see it

    def amount(self, measure: Measure) -> int:
        if measure == "bytes":
            return self.size
        if self.kind == "image":
            return int(measure in ("images", "pictures", "files"))
        if measure in ("pages", "pictures"):
            return max(1, self.pages) if self.kind == "document" else 0
        return int(measure in ("documents", "files") and self.kind != "recording")


class Load(Struct, frozen=True):
    size: int  # as `cuts/weights.py` counts
    body_bytes: int
    prompt_bytes: int  # of those, the system prompt and the tools
    length: int  # of the history, in places
    files: list[File]  # oldest first

    def amount(self, measure: Measure) -> int:
        return self.body_bytes if measure == "bytes" else total(self.files, measure)

    def weighed(self, weights: Mapping[str, int]) -> "Load":
        """This load with other weights for its files, by their keys. A file that is not shown weighs nothing."""
        if not weights:
            return self
        files = [replace(file, weight=file.weight and weights.get(file.key, file.weight)) for file in self.files]
        return replace(self, size=self.text_size + weight_of_all(files), files=files)

    @property
    def text_bytes(self) -> int:
        return max(1, self.body_bytes - total(self.files, "bytes"))

    @property
    def text_size(self) -> int:
        return self.size - weight_of_all(self.files)


def total(files: Iterable[File], measure: Measure) -> int:
    return sum(file.amount(measure) for file in files)


def weight_of_all(files: Iterable[File]) -> int:
    return sum(file.weight for file in files)

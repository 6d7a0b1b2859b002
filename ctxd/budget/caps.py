"""A request's limits other than the window, called caps: what is known of them, and what must go to keep within."""

from typing import get_args

from msgspec import Struct

from ctxd.apis.api import Limits, Measure
from ctxd.budget.excess import Excess
from ctxd.budget.load import File, Load, total

MAX_BARRED = 256
_USUAL_PROXY_BYTES = 1_000_000  # nginx's default, and the smallest limit that is common
_OF_REFUSED = 0.5, 0.8  # the shares of a refused request that are taken for a Cap's two numbers
# Shares of a cap on bytes: where the text must be cut too, and the least that new files must leave for it.
_TEXT_PRESSES, _LEAST_TEXT = 0.9, 0.05
_MEASURES: tuple[Measure, ...] = get_args(Measure)


class Cap(Struct, frozen=True):
    """Where a refusal stated no number, the real limit is taken to lie between these two."""

    safe: int  # a cut is due above this
    most: int  # only above this must a file go that the model has yet to see


class Bounds(Struct, frozen=True):
    """All the caps on one request."""

    caps: dict[Measure, Cap] = {}
    barred: frozenset[str] = frozenset()  # the keys of files that are refused whatever else is sent
    share: float = 1  # of a cap, to come down to

    def are_passed_by(self, load: Load) -> bool:
        is_over = any(load.amount(measure) > cap.safe for measure, cap in self.caps.items())
        return is_over or any(file.key in self.barred for file in load.files)

    def surplus(self, load: Load) -> list[File]:
        """The files that a cut sets aside."""
        going = {file for file in load.files if file.key in self.barred and file.exit != "none"}
        for measure, cap in self.caps.items():
            files = [file for file in load.files if file not in going and file.amount(measure)]
            text = load.text_bytes if measure == "bytes" else 0
            least_text = min(text, load.prompt_bytes + int(_LEAST_TEXT * cap.most))
            arrived = [file for file in files if file.has_arrived]
            if least_text + total(arrived, measure) > cap.most:
                room = cap.safe - min(text, max(least_text, int(self.share * cap.safe)))
                arrived.sort(key=lambda file: file.amount(measure) <= room)  # first those that could never fit
                going.update(_first(arrived, measure, total(arrived, measure) - room))
            left = text + total((file for file in files if file not in going), measure)
            seen = [file for file in files if not file.has_arrived]
            going.update(_first(seen, measure, left - int(self.share * cap.safe)))
        return [file for file in load.files if file in going]

    def room_for_text(self, load: Load, going: list[File]) -> int | None:
        """The bytes that the text may take once those files have gone. None if it may stay as it is."""
        if not (cap := self.caps.get("bytes")) or load.body_bytes <= cap.safe:
            return None
        room = cap.most - total(load.files, "bytes") + total(going, "bytes")
        is_pressing = load.text_bytes > min(room, _TEXT_PRESSES * cap.safe)
        return min(room, cap.safe) if is_pressing and room > 0 else None


class Caps(Struct, omit_defaults=True):
    """What one agent's requests have shown of the caps."""

    learnt: dict[Measure, Cap] = {}
    taken: Limits = {}  # the most that the provider has taken
    image_bytes: int | None = None  # of one image
    barred: list[str] = []

    def bounds(self, known: Limits, load: Load, share: float) -> Bounds:
        caps = {}
        for measure, cap in ({each: Cap(limit, limit) for each, limit in known.items()} | self.learnt).items():
            taken = self.taken.get(measure, 0)
            caps[measure] = Cap(max(cap.safe, taken), max(cap.most, taken))
        return Bounds(caps, frozenset([*self.barred, *(file.key for file in self._too_large(load))]), share)

    def see_taken(self, load: Load) -> None:
        for measure in _MEASURES:
            if (amount := load.amount(measure)) > self.taken.get(measure, 0):
                self.taken[measure] = amount

    def see_refused(self, load: Load, excess: Excess, *, again: bool) -> bool:
        """`again` says that the last try was refused too. Returns whether the lesson is only a guess."""
        measure, stated = excess
        if measure == "image bytes" and stated:
            self.image_bytes = stated
            if self._too_large(load):
                return False
        if measure == "image bytes" or measure == "image pixels":
            images = [file for file in load.files if file.kind == "image"]
            images = [file for file in images if file.has_arrived] or images  # the older ones have passed before
            self.bar(images if measure == "image pixels" else sorted(images, key=lambda file: file.size)[-1:])
            return True
        sent = load.amount(measure)
        if self.taken.get(measure, 0) >= (sent if stated is None else min(sent, stated + 1)):  # the limit has fallen
            self.taken.pop(measure, None)
        if stated is not None and stated < sent:
            self.learnt[measure] = Cap(stated, stated)
            return False
        uncounted = [file for file in load.files if file.kind == "document" and not file.pages]
        if uncounted and measure in ("pages", "pictures"):
            self.bar([file for file in uncounted if not file.has_arrived] or uncounted)
        else:
            fixed = load.prompt_bytes if measure == "bytes" else 0
            safe, most = (fixed + int(share * (sent - fixed)) for share in _OF_REFUSED)
            self.learnt[measure] = Cap(min(safe, _USUAL_PROXY_BYTES) if again else safe, most)
        return True

    def bar(self, files: list[File]) -> None:
        self.barred = [*self.barred, *(file.key for file in files)][-MAX_BARRED:]

    def _too_large(self, load: Load) -> list[File]:
        limit = self.image_bytes
        return [file for file in load.files if file.kind == "image" and file.size > limit] if limit else []


def _first(files: list[File], measure: Measure, amount: int) -> list[File]:
    """The first files that can go, as many as it takes to free this amount."""
    chosen = []
    for file in files:
        if amount > 0 and file.exit != "none":
            chosen.append(file)
            amount -= file.amount(measure)
    return chosen

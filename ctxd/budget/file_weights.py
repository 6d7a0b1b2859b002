"""What a request's files really weigh. ctxd can only guess, so what the provider counts beyond the text is theirs."""

from msgspec import Struct

from ctxd.budget.estimator import TokenEstimator
from ctxd.budget.load import File, Load, weight_of_all
from ctxd.recent import remember

MAX_WEIGHTS = 1024
_LEAST_WEIGHT = 600  # a little more than a stub's
_UNSEEN_WEIGHT = 4000  # of a document that the provider is about to weigh
_BYTES_PER_TOKEN = 1.5, 5  # the least and the most, to turn tokens into a weight
# The share by which an estimate for text may be off: usually, and at worst, with a token for each byte.
_USUAL_ERROR, _WORST_ERROR = 0.25, 1.6
_IMAGE_TOKENS = 400  # by which an image may pass the usual weight, and keep it
_MOST_TOKENS_PER_PAGE = 5000
_LITTLE_TEXT_TOKENS = 30_000  # models that take documents have far larger windows


class FileWeights(Struct, omit_defaults=True):
    counted: dict[str, int] = {}  # by each file's key

    def for_request(self, load: Load, scale: TokenEstimator, room: int) -> dict[str, int]:
        """The weights to work with. `room` is the size that a cut may give to what is new.

        New documents are given room only if their pages are known to fit in it. Else they go to the provider as if
        they were light, since a guess must cost neither a file nor the text.
        """
        unseen = [file for file in self._new(load, scale) if file.has_arrived and file.kind != "image"]
        if all(file.pages for file in unseen) and weight_of_all(unseen) <= max(0, room - load.prompt_bytes):
            return dict(self.counted)
        return self.counted | {file.key: _UNSEEN_WEIGHT for file in unseen}

    def see_count(self, load: Load, scale: TokenEstimator, tokens: int, *, is_refused: bool) -> Load:
        """The provider counted this many tokens. Returns the load as it is now known to be."""
        new, scale.counted_length = self._new(load, scale), load.length
        if not (files := [file for file in new if file.kind != "image"] or new):
            return load
        guess = weight_of_all(files)
        rest, are_images = max(1, load.size - guess), files[0].kind == "image"
        rest_tokens = scale.estimate(rest)
        unsure = abs(rest_tokens - scale.tokens) if scale.is_measured else rest_tokens
        if are_images and tokens - scale.estimate(load.size) <= _WORST_ERROR * unsure + _IMAGE_TOKENS * len(files):
            return load
        if is_refused:  # the retry must not fail for a file that was taken to be a little lighter than it is
            rest_tokens -= int(_USUAL_ERROR * unsure)
        least, most = _BYTES_PER_TOKEN
        weight = (tokens - rest_tokens) * min(most, max(least, rest / max(1, rest_tokens)))
        shares = [(file.key, file.pages * _UNSEEN_WEIGHT or file.weight) for file in files]
        each = weight / sum(share for _, share in shares)
        for key, share in shares:
            remember(self.counted, key, max(_LEAST_WEIGHT, int(share * each)), MAX_WEIGHTS)
        load = load.weighed(self.counted)
        scale.sent = load.size
        scale.assume(load.size, tokens)  # so that the files' tokens are not taken for the rate of the text
        return load

    def suspects(self, load: Load, scale: TokenEstimator, window: int | None) -> list[File]:
        """The documents and recordings to blame for an overflow that states no size, if the text cannot explain it."""
        files = [file for file in load.files if file.kind in ("document", "recording")]
        uncounted = [file for file in files if file.place >= scale.counted_length]
        files = [file for file in files if file.has_arrived] or uncounted
        rest = scale.estimate(load.size - weight_of_all(files))
        if not window:
            return files if rest <= max(_LITTLE_TEXT_TOKENS, (1 + _USUAL_ERROR) * scale.largest) else []
        most = sum(file.pages * _MOST_TOKENS_PER_PAGE or window for file in files)
        return files if rest < window < rest + most else []

    def _new(self, load: Load, scale: TokenEstimator) -> list[File]:
        """The files whose weight is a guess that no count has tested."""
        recent = (file for file in load.files if file.has_arrived or file.place >= scale.counted_length)
        return [file for file in recent if file.weight and file.kind != "text" and file.key not in self.counted]

"""Where Codex compacts by itself."""

from collections.abc import Mapping, Sequence

from ctxd.events import AgentLimit
from ctxd.formats.fields import Json, positive, string

SETTINGS = ("model_context_window", "model_auto_compact_token_limit")
_UNLISTED_WINDOW = 272_000


def limit_of(model: str, catalog: Sequence[Json], settings: Mapping[str, object]) -> AgentLimit:
    """`catalog` holds the entries of Codex's list of models. Of two for one model, the first counts."""
    entry = _entry_for(model, catalog) or _entry_for(model.partition("/")[2], catalog)
    largest = positive(entry.get("max_context_window")) if entry else _UNLISTED_WINDOW
    own_window, own_limit = (positive(settings.get(key)) for key in SETTINGS)
    window = own_window or positive(entry.get("context_window")) or largest or _UNLISTED_WINDOW
    tokens = min(window, largest or window) * 9 // 10
    return AgentLimit("codex", min(tokens, own_limit or positive(entry.get("auto_compact_token_limit")) or tokens))


def _entry_for(model: str, catalog: Sequence[Json]) -> Json:
    """A variant or a snapshot has the entry of the longest name that it begins with."""
    matching = (entry for entry in catalog if (slug := string(entry.get("slug"))) and model.startswith(slug))
    return max(matching, key=lambda entry: len(entry["slug"]), default={})

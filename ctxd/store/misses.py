"""What a model is told when a link leads nowhere: that it is final, and what to do instead."""

from ctxd.config import StoreSettings
from ctxd.errors import MissingOriginal
from ctxd.store.files import is_ref
from ctxd.store.scope import Scope

FINAL = "retrying is useless"
_INSTEAD = (
    "If it was a file, read the file. If it was a tool's output, run the tool again, unless that would change "
    "something. If it was a part of the conversation, ask the user, and do not guess"
)


def not_stored(digits: str, settings: StoreSettings, scope: Scope | None) -> MissingOriginal:
    """It reads the same whether or not someone else has such a text."""
    is_conversation = scope is not None and scope.session is not None
    where = f"no original {digits} in {'this conversation' if is_conversation else settings.dir}"
    if not is_ref(digits):
        reach = "" if is_conversation or not scope else " for this project"
        remote = f" to look in {settings.remote} too" if settings.remote else ""
        return MissingOriginal(f"{where}{reach}, so {FINAL}; give the whole ref from the link{remote}")
    where += f" or {settings.remote}" if settings.remote and not is_conversation else ""
    return MissingOriginal(
        f"{where}: it was evicted (see store.max_mb and store.max_age_days) or never stored there, "
        f"and cannot be restored, so {FINAL}. {_INSTEAD}"
    )


def was_forgotten(ref: str, rest: str | None) -> MissingOriginal:
    instead = f"All but the forgotten text is kept: ctxd get {rest}" if rest else _INSTEAD
    return MissingOriginal(f"{ref} was removed with `ctxd forget`, so {FINAL}. {instead}")

"""Whose originals a reader may find."""

from msgspec import Struct


class Scope(Struct, frozen=True):
    """With a session, what that session links to and nothing else.

    Without one, the texts of the folder's project and those of no known project. Any other original then opens only
    by its whole ref, which nobody can guess.
    """

    session: str | None = None
    folder: str | None = None
    askers: tuple[str, ...] = ()  # the sessions that may be asking; a search of the project puts that one's texts first

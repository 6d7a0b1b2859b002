"""Texts in the user's role of which an agent's own format says who wrote them."""

from ctxd.events import Author, Event, Prompt
from ctxd.formats.content import texts


def written_by(author: Author | None, content: object) -> list[Event]:
    """A Prompt for each text. With no author, the engine judges it."""
    return [Prompt(text=text, author=author) for _, text in texts(content, ()) if text.strip()]

"""Which of a project's sessions is carried on."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from ctxd.session import listing, substance
from ctxd.session.listing import UnknownSession
from ctxd.session.record import Record
from ctxd.session.wishes import Wish


class Asker(Struct, frozen=True):
    """Who wants to carry on. A command at a terminal has only a folder."""

    folder: str
    program: str | None = None
    process: str | None = None


class Project(Struct, frozen=True):
    records: Sequence[Record]  # of its main agents, newest first
    worktrees: Mapping[str, str]  # of their folders, and the asker's


def choose(wish: Wish, asker: Asker, project: Project) -> Record | None:
    """The session to carry on. None if there is none, or the message was no such wish. Raises UnknownSession."""
    records = [each for each in project.records if each.journal.first]
    if wish.name:
        by_name = {each.session: each for each in project.records}
        try:
            return by_name[listing.named(wish.name, list(by_name), whole=wish.otherwise != "tell")]
        except UnknownSession:
            if wish.otherwise == "tell":
                raise
            if wish.otherwise == "nothing":
                return None

    def rank(record: Record) -> tuple[bool, ...]:
        return (
            listing.has_work(record),
            not record.is_programs,  # someone who is writing an agent runs that program in the same folder
            bool(asker.program) and record.program == asker.program,
            bool(asker.program) and record.program is None,  # an older record may be this agent's
            bool(asker.process) and record.process == asker.process,  # before /clear, and not in another terminal
            project.worktrees.get(record.cwd or "") == project.worktrees[asker.folder],
        )

    records = [each for each in records if wish.program in (None, each.program)]
    worth_it = (each for each in records if listing.has_work(each) or not substance.only_asks_to_carry_on(each.journal))
    return max(worth_it, key=rank, default=None)


def later_elsewhere(chosen: Record, project: Project) -> Record | None:
    """Another agent's more recent session, which the user may have meant."""
    later = (each for each in project.records if each.active_at > chosen.active_at and listing.has_work(each))
    return next((each for each in later if each.program not in (None, chosen.program)), None)

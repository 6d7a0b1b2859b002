"""Finds a project's sessions, and has a new session take over from one."""

import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

from ctxd.agents import TITLES
from ctxd.engine import callers
from ctxd.engine.briefing import Briefing
from ctxd.engine.sessions import Sessions
from ctxd.engine.transcribing import Transcriber
from ctxd.engine.workers import Lane
from ctxd.errors import CtxdError
from ctxd.events import NotesIn
from ctxd.projects import project_of, worktree_of
from ctxd.session import choosing, handoff, listing
from ctxd.session.brief_form import TRANSCRIPT
from ctxd.session.choosing import Asker, Project
from ctxd.session.handoff import Carried
from ctxd.session.listing import Listed, UnknownSession
from ctxd.session.names import is_private, key_of
from ctxd.session.record import Record
from ctxd.session.session import Session
from ctxd.session.wishes import Wish

MAX_SESSIONS = 1000  # the latest of a project, which can be listed or named


class Carrier:
    def __init__(self, sessions: Sessions, briefing: Briefing, transcriber: Transcriber) -> None:
        self._sessions, self._briefing, self._transcriber = sessions, briefing, transcriber
        self._lane = Lane("finding a folder's project", width=2, deadline_s=5)

    async def locate(self, session: Session) -> None:
        """Notes a hook's project and process, which may be gone by the time that the session is looked for."""
        if (caller := callers.current.get()) and (folder := session.record.cwd):
            with suppress(CtxdError):
                session.see_place(*await self._lane.in_thread(lambda: (project_of(folder), caller.agents_process())))

    async def listed(self, folder: str | None) -> list[Listed]:
        """The sessions of the folder's project, or with none of every project, newest first."""
        records = await self._records(folder)
        return listing.listed([each for each in records if each.journal.first or not is_private(each.session)])

    async def find(self, folder: str, name: str | None) -> Listed:
        """The project's session that is named so, or else the one to carry on. Raises UnknownSession."""
        project = await self._project(folder)
        if not (chosen := choosing.choose(Wish(name), Asker(folder), project)):
            raise UnknownSession(
                "no session began in this folder or its project; `ctxd sessions --all` lists each SESSION"
            )
        return _as_listed(chosen, project.records)

    async def carry_on(
        self, heir: Session, folder: str, notes: NotesIn, wish: Wish, program: str | None
    ) -> Carried | None:
        is_named = bool(wish.program or wish.name) and wish.otherwise == "tell"
        is_free = heir.is_beginning or (is_named and not heir.has_own_work)
        if not (is_free or is_named):
            return None
        try:
            caller = callers.current.get()
            asker = Asker(folder, program, await self._lane.in_thread(caller.agents_process) if caller else None)
            whole = await self._project(folder)
            project = Project([each for each in whole.records if each.session != heir.name], whole.worktrees)
            chosen = choosing.choose(wish, asker, project)
        except CtxdError as error:  # the name is unknown, or the store has stalled
            return handoff.not_carried(str(error)) if is_free else None
        if not chosen:
            why = f"this project has none of {TITLES.get(wish.program or '')}'s; `ctxd sessions` lists them"
            return handoff.not_carried(why) if wish.program and is_free else None
        shown = _as_listed(chosen, whole.records)
        if not is_free:
            return None if chosen.session == heir.record.continues else handoff.not_now(shown, TITLES)
        later = None if is_named else choosing.later_elsewhere(chosen, project)
        async with self._sessions.pinned(key_of(chosen.session, None)) as earlier:
            heir.take_over(earlier)
            brief = await self._briefing.write(earlier, notes, heir=heir.name)
            text = handoff.with_origin(brief.text, shown, TITLES, now := time.time())
            if TRANSCRIPT in text:
                self._transcriber.carry_on(heir, earlier, text)
        return Carried(
            text, handoff.carrying_on(shown, _as_listed(later, whole.records) if later else None, TITLES, now)
        )

    async def _project(self, folder: str) -> Project:
        records = await self._records(folder)
        folders = {folder, *(each.cwd for each in records if each.cwd)}
        return Project(records, await self._lane.in_thread(lambda: {each: worktree_of(each) for each in folders}))

    async def _records(self, folder: str | None) -> list[Record]:
        project = cache(project_of)

        def is_wanted(began_in: str | None, known_project: str | None) -> bool:
            return folder is None or project(folder) in (known_project, began_in and project(began_in))

        return await self._sessions.main_records(is_wanted, MAX_SESSIONS)


def _as_listed(record: Record, among: Sequence[Record]) -> Listed:
    (shown,) = listing.listed([record])
    shown.id = listing.short_ids([each.session for each in among])[record.session]
    return shown

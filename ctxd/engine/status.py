"""Takes the snapshot that `ctxd status` and `ctxd top` show."""

from msgspec.structs import asdict

from ctxd.budget.gauge import BYTES_PER_TOKEN, setting_to_add
from ctxd.engine.sessions import Sessions
from ctxd.engine.snapshot import AgentState, Health, SavingsState, SignalState, Snapshot, StoreState
from ctxd.engine.workers import Lane
from ctxd.errors import CtxdError
from ctxd.session.listing import request_of
from ctxd.session.record import Savings
from ctxd.session.session import Session
from ctxd.store import Store

_MAX_SIGNALS = 20


async def gather(sessions: Sessions, store: Store, lane: Lane, health: Health | None, limit: int) -> Snapshot:
    await sessions.save()
    settings = store.settings
    state = StoreState(dir=settings.dir, max_bytes=int(settings.max_mb * 2**20), remote=settings.remote)
    counts: dict[str, int] = {}
    try:
        stats, counts = await lane.in_thread(lambda: (store.stats(), store.counts()))
        state.originals, state.bytes, state.remote_backlog = stats.originals, stats.bytes, stats.remote_backlog
    except CtxdError as error:
        state.problem = str(error)
    listed = _with_sub_agents_together(await sessions.recent(limit))
    records = [each.record for each in listed]
    signals = [SignalState(each.session, each.agent, **asdict(past)) for each in records for past in each.signals]
    return Snapshot(
        daemon=health,
        store=state,
        savings=_savings(Savings(*(counts.get(name, 0) for name in Savings.__struct_fields__))),
        fallbacks=counts.get("fallbacks", 0),
        signal_counts={name: counts.get(f"signals_{name}", 0) for name in ("warn", "handoff", "stop", "cut")},
        sessions=[_agent(session, store) for session in listed],
        signals=sorted(signals, key=lambda signal: signal.at)[-_MAX_SIGNALS:],
    )


def _with_sub_agents_together(newest_first: list[Session]) -> list[Session]:
    rank = {name: at for at, name in enumerate(dict.fromkeys(session.name for session in newest_first))}
    return sorted(newest_first, key=lambda session: (rank[session.name], session.agent is not None))


def _agent(session: Session, store: Store) -> AgentState:
    record, model, window = session.record, session.room.model, session.room.window
    gauge, limit = record.gauge, session.room.limit
    return AgentState(
        session=record.session,
        agent=record.agent,
        model=model,
        used=gauge.used,
        estimated=gauge.used != gauge.reported,
        window=window.tokens if window else None,
        window_source=window.source if window else None,
        setting_to_add=None if window else setting_to_add(model),
        percent=100 * gauge.used // window.tokens if window and gauge.used else None,
        warn_at=window.warn_at if window else None,
        handoff_at=window.handoff_at if window else None,
        state="stop" if session.meter.is_stopped else gauge.fired or "ok",
        savings=_savings(record.savings),
        active_at=record.active_at,
        cuts=record.cuts,
        limit=limit.tokens if limit else None,
        limit_source=limit.source if limit else None,
        program=record.program,
        folder=record.cwd,
        request=request_of(record.journal),
        transcript=store.path(ref) if (ref := record.transcripts.get(session.folder)) else None,
    )


def _savings(savings: Savings) -> SavingsState:
    tokens = int(savings.net_bytes / BYTES_PER_TOKEN)
    return SavingsState(**asdict(savings), net_bytes=savings.net_bytes, estimated_net_tokens=tokens)

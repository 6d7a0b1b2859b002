"""A snapshot as `status` and `top` draw it. Names come from clients, so they are plain text and never markup."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from ctxd.cli.session_table import folder_text, task_text
from ctxd.cli.terminal import counted, printable, size
from ctxd.engine.snapshot import AgentState, SignalState, Snapshot

_COLOURS = {"ok": "green", "warn": "yellow", "handoff": "red", "stop": "bold red", "cut": "cyan"}
_HEADINGS = "SESSION MODEL GAUGE FULL USED WINDOW FROM LIMIT STATE CUTS SAVED IDLE FOLDER TASK"
_WIDE = 200  # enough for the last two
_NAME_CELLS = 14  # beside a task
_GAUGE_CELLS = 20
_MAX_SIGNALS = 5


def dashboard(state: Snapshot, now: float, width: int, *, gauges: bool) -> RenderableType:
    parts: list[RenderableType] = [*_summary(state, now), Text()]
    if not state.sessions:
        return Group(*parts, Text("No sessions yet. `ctxd install AGENT` plugs an agent in.", "dim"))
    parts.append(_sessions(state.sessions, now, width, gauges))
    if any(agent.estimated for agent in state.sessions):
        parts.append(Text("~ includes an estimate for tool output since the last model call", "dim"))
    for setting in dict.fromkeys(agent.setting_to_add for agent in state.sessions if agent.used):
        if setting:
            parts.append(Text(f"No window, so no warning. Add to the config: {printable(setting)}", "yellow"))
    if width < _WIDE and not gauges and (told := [each for each in state.sessions if _has_task(each)]):
        parts += Text(), _tasks(told, width)
    if state.signals:
        parts += Text(), Text("Recent signals", "bold"), _signals(state, now)
    return Group(*parts)


def _summary(state: Snapshot, now: float) -> Iterator[Text]:
    daemon, store, savings = state.daemon, state.store, state.savings
    if daemon:
        up = f"{daemon.version}, up {_duration(now - daemon.started_at)}, pid {daemon.pid}"
        yield _row("daemon", f"{up}, {counted(daemon.connections, 'connection')}")
        if daemon.config_problem:
            yield _row("config", f"refused: {daemon.config_problem}", "red")
        if gateway := daemon.gateway:
            names = ", ".join(name + (" (refused)" if each.problem else "") for name, each in gateway.upstreams.items())
            serving = f"at {gateway.address}, for {names or 'no upstream'}"
            yield _row("gateway", gateway.problem, "red") if gateway.problem else _row("gateway", serving)
    else:
        yield _row("daemon", "not running", "red")
    if store.problem:
        yield _row("store", store.problem, "red")
    else:
        held = f"{counted(store.originals, 'original')}, {size(store.bytes)} of {size(store.max_bytes)}"
        yield _row("store", f"{held}, in {store.dir}")
    if store.remote:
        yield _row("remote", f"{store.remote}, backlog {store.remote_backlog:,}")
    yield _row("saved", f"{size(savings.net_bytes)} net, an estimated {savings.estimated_net_tokens:,} tokens")
    shortened = f"{counted(savings.outputs, 'output')} shortened from {size(savings.original_bytes)}"
    fetched = f"{size(savings.fetched_bytes)} fetched back"
    yield _row("", f"{shortened} to {size(savings.replacement_bytes)}, {fetched}", "dim")
    if cuts := state.signal_counts.get("cut"):
        yield _row("history", f"{counted(cuts, 'cut')} made room; `ctxd report` says more")
    if state.fallbacks:
        yield _row("faults", f"{counted(state.fallbacks, 'output')} passed whole; the log says why", "yellow")


def _sessions(agents: list[AgentState], now: float, width: int, gauges: bool) -> Table:
    headings = _HEADINGS.split()
    left_out = set() if gauges else {"GAUGE"}
    share = width // 8 if width >= _WIDE else 0  # of which a folder takes one, and a task two
    width -= 3 * share
    if not share or not any(map(_has_task, agents)):
        left_out |= {"FOLDER", "TASK"}
    if limit_cells := max(len(_limit(agent)) for agent in agents):
        width -= limit_cells + 2
    else:
        left_out.add("LIMIT")
    if width < (120 if gauges else 100):
        left_out |= {"USED", "FROM", "IDLE", "STATE"} if gauges else {"IDLE"}
    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in headings:
        if heading in ("SESSION", "MODEL"):
            table.add_column(heading, no_wrap=True, max_width=max(10, (width - (86 if width >= 120 else 60)) // 2))
        elif heading not in left_out:
            justify = "left" if heading in ("GAUGE", "FROM", "LIMIT", "STATE", "FOLDER", "TASK") else "right"
            table.add_column("" if heading == "GAUGE" else heading, no_wrap=True, justify=justify)  # type: ignore[arg-type]
    for before, agent in zip([None, *agents], agents, strict=False):
        cells = _cells(agent, now, under_its_session=before is not None and before.session == agent.session)
        cells += folder_text(agent.folder, max(2, share - 2)), task_text(agent.request, max(2, 2 * share - 2))
        table.add_row(*(cell for heading, cell in zip(headings, cells, strict=True) if heading not in left_out))
    return table


def _has_task(agent: AgentState) -> bool:
    return not agent.agent and bool(agent.folder or agent.request)


def _tasks(agents: list[AgentState], width: int) -> Table:
    """For a terminal that has no room for them beside the figures."""
    table = Table("SESSION", "FOLDER", "TASK", box=None, pad_edge=False, header_style="bold")
    table.columns[0].no_wrap, table.columns[0].max_width = True, _NAME_CELLS
    room = max(30, width - _NAME_CELLS - 4)
    for agent in agents:
        cells = folder_text(agent.folder, room // 3), task_text(agent.request, room - room // 3)
        table.add_row(Text(printable(agent.session)), *cells)
    return table


def _cells(agent: AgentState, now: float, *, under_its_session: bool) -> list[Text]:
    about, colour = "~" if agent.estimated else "", _COLOURS[agent.state]
    return [
        Text(printable(f"└ {agent.agent}" if under_its_session else _name(agent.session, agent.agent))),
        Text(printable(agent.model or "-")),
        _gauge(agent),
        Text("-" if agent.percent is None else f"{about}{agent.percent}%", colour),
        Text(f"{about}{agent.used:,}"),
        Text(f"{agent.window:,}" if agent.window else "unknown"),
        Text("built-in" if agent.window_source == "table" else agent.window_source or "-", "dim"),
        Text(_limit(agent) or "-"),
        Text("no usage", "dim") if agent.state == "ok" and not agent.used else Text(agent.state, colour),
        Text(f"{agent.cuts:,}" if agent.cuts else "-"),
        Text(size(agent.savings.net_bytes)),
        Text(_duration(now - agent.active_at), "dim"),
    ]


def _limit(agent: AgentState) -> str:
    """Empty where ctxd works within the whole window."""
    return f"{agent.limit:,} {agent.limit_source}" if agent.limit and agent.limit_source != "window" else ""


def _gauge(agent: AgentState) -> Text:
    """A bar with a tick at each threshold."""
    if not (agent.window and agent.warn_at and agent.handoff_at):
        return Text("·" * _GAUGE_CELLS, "dim")
    filled = round(_GAUGE_CELLS * agent.used / agent.window)
    ticks = {
        min(_GAUGE_CELLS - 1, _GAUGE_CELLS * tokens // agent.window): colour
        for tokens, colour in ((agent.warn_at, "yellow"), (agent.handoff_at, "red"))
    }
    bar = Text()
    for cell in range(_GAUGE_CELLS):
        if cell < filled:
            bar.append("╋" if cell in ticks else "━", _COLOURS[agent.state])
        else:
            bar.append("┼" if cell in ticks else "─", ticks.get(cell, "bright_black"))
    return bar


def _signals(state: Snapshot, now: float) -> Table:
    table = Table.grid(padding=(0, 2))
    for signal in reversed(state.signals[-_MAX_SIGNALS:]):
        table.add_row(
            Text(f"{_duration(now - signal.at)} ago", "dim"),
            Text(signal.signal, _COLOURS[signal.signal]),
            Text(_why(signal)),
            Text(printable(_name(signal.session, signal.agent)), no_wrap=True),
        )
    return table


def _why(signal: SignalState) -> str:
    if signal.reason != "threshold":
        return signal.reason
    return f"{'to' if signal.signal == 'cut' else 'at'} {signal.percent}%"


def _row(label: str, text: str, style: str = "") -> Text:
    return Text.assemble((f"{label:8}", "bold"), (printable(text), style))


def _name(session: str, agent: str | None) -> str:
    return f"{session} / {agent}" if agent else session


def _duration(seconds: float) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= length:
            return f"{int(seconds // length)}{unit}"
    return f"{max(0, int(seconds))}s"

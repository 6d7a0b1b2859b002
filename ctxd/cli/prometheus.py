"""A snapshot in Prometheus's text format. No label names a session, so the number of series is fixed."""

import time

from ctxd.engine.snapshot import Snapshot

_ACTIVE_S = 3600


def exposition(state: Snapshot) -> str:
    store, savings = state.store, state.savings
    active = [agent for agent in state.sessions if agent.active_at > time.time() - _ACTIVE_S]
    fullest = max((agent.used / agent.window for agent in active if agent.window), default=0)
    metrics: list[tuple[str, str, float | dict[str, int]]] = [
        ("up", "Whether the daemon answers.", int(state.daemon is not None)),
        ("config_ok", "0 while the config file is refused.", int(not (state.daemon and state.daemon.config_problem))),
        ("connections", "Open connections.", state.daemon.connections if state.daemon else 0),
        ("active_agents", "Agents active in the last hour, up to 50.", len(active)),
        ("fullest_window_ratio", "The fullest window among them.", round(fullest, 4)),
        ("store_ok", "Whether the store can be read.", int(not store.problem)),
        ("store_originals", "Originals in the store.", store.originals),
        ("store_bytes", "Their size.", store.bytes),
        ("store_max_bytes", "The limit on their size.", store.max_bytes),
        ("remote_backlog", "Originals not yet copied to the remote store.", store.remote_backlog),
        ("outputs_total", "Outputs replaced by a summary.", savings.outputs),
        ("original_bytes_total", "What the agents would have sent for them.", savings.original_bytes),
        ("replacement_bytes_total", "What they sent instead.", savings.replacement_bytes),
        ("fetched_bytes_total", "What agents fetched back from the store.", savings.fetched_bytes),
        ("fallbacks_total", "Outputs passed whole because of a fault.", state.fallbacks),
        ("signals_total", "Signals fired.", {f'{{signal="{name}"}}': n for name, n in state.signal_counts.items()}),
    ]
    lines: list[str] = []
    for name, meaning, value in metrics:
        lines += (
            f"# HELP ctxd_{name} {meaning}",
            f"# TYPE ctxd_{name} {'counter' if name.endswith('_total') else 'gauge'}",
        )
        series = value if isinstance(value, dict) else {"": value}
        lines += (f"ctxd_{name}{labels} {number}" for labels, number in series.items())
    return "\n".join(lines) + "\n"

"""Command hooks. Codex skips a hook until its hash is recorded as trusted, so that is done for these and no other."""

import hashlib
import json
import re
from collections.abc import Iterator
from typing import Any

from ctxd.agents.codex.home import home
from ctxd.install import toml_values
from ctxd.install.edits import Edit, JsonItems, TomlValues
from ctxd.install.installation import Read, explained
from ctxd.install.target import HOOK_TIMEOUT_S, Target, command_hook

_EVENTS = ("SessionStart", "UserPromptSubmit", "PostToolUse", "PostModelRequest", "Stop")


def plan(target: Target, read: Read) -> Iterator[Edit]:
    items = [command_hook(event, target.hook_line("codex"), HOOK_TIMEOUT_S) for event in _EVENTS]
    hooks = JsonItems(f"{home()}/hooks.json", "hooks", items)
    yield hooks
    trusted = []
    for keys, group in items:
        with explained(hooks.path):
            groups = hooks.items_at(read(hooks.path), keys)
        if group in groups:
            event = re.sub(r"(?<=.)[A-Z]", r"_\g<0>", keys[-1]).lower()
            key = f"{hooks.path}:{event}:{groups.index(group)}:0"
            trusted.append((("hooks", "state", key, "trusted_hash"), _hash(event, group)))
    purpose = f"trust in exactly these {len(items)} hooks, which Codex would otherwise skip until you review them"
    yield TomlValues(f"{home()}/config.toml", purpose, list(trusted))


def switched_off(read: Read) -> str | None:
    file = f"{home()}/config.toml"
    return f"features.hooks in {file}" if toml_values.value_at(read(file), ("features", "hooks")) is False else None


def _hash(event: str, group: Any) -> str:
    identity = {"event_name": event, "hooks": [{"async": False, **handler} for handler in group["hooks"]]}
    canonical = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return f"sha256:{hashlib.sha256(canonical.encode()).hexdigest()}"


def probe(session: str, output: str) -> dict[str, object]:
    response = {"content": [{"type": "text", "text": output}]}
    return {"hook_event_name": "PostToolUse", "session_id": session, "tool_name": "probe", "tool_response": response}

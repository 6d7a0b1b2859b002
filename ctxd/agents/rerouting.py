"""For an agent that may change provider in mid-session: a script inside it says where each request was bound."""

import json
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from ctxd.agents.callers import UPSTREAM_HEADER
from ctxd.agents.launching import WrapOptions, script
from ctxd.agents.upstreams import ChooseUpstream, checked_upstream, fixed


def write_script(options: WrapOptions, agent: str, *agents_parts: str) -> Path:
    parts = script(options, agent, "reroute.js", "command.js", *agents_parts)
    file = Path(options.scratch, "ctxd-gateway.js")
    file.write_text(f"const GATEWAY = {json.dumps(options.gateway)}\n{parts}", encoding="utf-8")
    return file


def upstream(options: WrapOptions) -> ChooseUpstream:
    """The script keeps each request's whole path, so only the scheme, host and port of `--upstream` count."""
    if options.upstream:
        return fixed(urlsplit(checked_upstream(options.upstream))._replace(path="").geturl())
    return _named_upstream


def _named_upstream(headers: Mapping[str, str]) -> str:
    return checked_upstream(headers.get(UPSTREAM_HEADER, ""))

"""For an agent that may change provider in mid-session: a script inside it says where each request was bound."""

import json
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from ctxd.agents.callers import UPSTREAM_HEADER
from ctxd.agents.launching import WrapOptions
from ctxd.agents.upstreams import ChooseUpstream, checked_upstream, fixed
from ctxd.install.target import source


def write_script(options: WrapOptions, *agents_parts: str) -> Path:
    parts = [source("reroute.js"), *map(source, agents_parts)]
    script = Path(options.scratch, "ctxd-gateway.js")
    script.write_text("\n".join([f"const GATEWAY = {json.dumps(options.gateway)}", *parts]), encoding="utf-8")
    return script


def upstream(options: WrapOptions) -> ChooseUpstream:
    """The script keeps each request's whole path, so only the scheme, host and port of `--upstream` count."""
    if options.upstream:
        return fixed(urlsplit(checked_upstream(options.upstream))._replace(path="").geturl())
    return _named_upstream


def _named_upstream(headers: Mapping[str, str]) -> str:
    return checked_upstream(headers.get(UPSTREAM_HEADER, ""))

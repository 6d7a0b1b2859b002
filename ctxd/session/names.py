"""The names of sessions and sub-agents."""

import os
import re

from ctxd.refs import ref_of, to_bytes

MAX_NAME_CHARS = 256
PROBE = "ctxd-doctor"  # `ctxd doctor` tests the way through; it is nobody's work

Key = tuple[str, str | None]  # session, sub-agent

is_private = re.compile("private-[0-9a-f]{10}").fullmatch


def private_name() -> str:
    """The session of a connection that names none."""
    return f"private-{os.urandom(5).hex()}"


def bounded_name(name: str) -> str:
    """The name itself, unless it is too long or not valid Unicode. Different names stay different."""
    if len(name) > MAX_NAME_CHARS:
        name = f"{name[: MAX_NAME_CHARS // 2]}~{ref_of(to_bytes(name))}"
    return name if name.isascii() else name.encode(errors="backslashreplace").decode()


def key_of(session: str, agent: str | None) -> Key:
    return bounded_name(session), bounded_name(agent) if agent else None

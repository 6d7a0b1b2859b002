"""Codex's own list of models, which gives each a window that may be far below the provider's."""

import json
import os
import subprocess
from collections.abc import Mapping
from contextlib import suppress

from ctxd.agents.launching import read_settings
from ctxd.errors import ConfigError
from ctxd.formats.fields import Json, mapping, objects, string

MAX_WAIT_S = 5


def read(program: str, home: str, settings: Mapping[str, object], *, is_openai: bool) -> list[Json]:
    """The user's own list, or else the one that Codex last fetched and then its built-in one. Uses no network."""
    if own := string(settings.get("model_catalog_json")):
        return _in_file(os.path.join(home, os.path.expanduser(own)))
    return [*(_in_file(f"{home}/models_cache.json") if is_openai else ()), *_bundled(program)]


def _in_file(path: str) -> list[Json]:
    with suppress(ConfigError):
        return _entries(read_settings(path, json.loads))
    return []


def _bundled(program: str) -> list[Json]:
    """Empty from a Codex that has no such command."""
    command = [program, "debug", "models", "--bundled"]
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=MAX_WAIT_S, check=True)
        return _entries(json.loads(done.stdout))
    return []


def _entries(catalog: object) -> list[Json]:
    return [entry for _, entry in objects(mapping(catalog).get("models"))]

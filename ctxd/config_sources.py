"""Builds the settings: flags beat the environment, which beats the file, which beats the defaults."""

import difflib
import os
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import msgspec

from ctxd import paths
from ctxd.config import Config, ModelRule, TierRule
from ctxd.errors import ConfigError

MAX_FILE_BYTES = 2**20
_RULE_TABLES: dict[str, type[msgspec.Struct]] = {
    "tools": TierRule,
    "commands": TierRule,
    "projects": TierRule,
    "models": ModelRule,
}
_REMOTE_SCHEMES = ("s3://", "gs://", "az://", "file://")
_VARIABLES: dict[str, tuple[str, str, Callable[[str], object]]] = {
    "CTXD_SOCKET": ("daemon", "socket", paths.absolute),
    "CONTEXT_MODE_DISABLED": ("tiers", "enabled", lambda _: False),
    "CONTEXT_MODE_L0_THRESHOLD": ("tiers", "l0_bytes", int),
    "CONTEXT_MODE_L1_THRESHOLD": ("tiers", "l1_bytes", int),
    "CONTEXT_MODE_DIR": ("store", "dir", paths.absolute),
    "CONTEXT_MODE_MAX_MB": ("store", "max_mb", float),
}

Tables = dict[str, Any]


class Override(msgspec.Struct, frozen=True):
    key: tuple[str, ...]
    value: object
    source: str  # the variable or flag


class Sources:
    """The config file, and the flags and variables that are laid over every version of it."""

    def __init__(self, config: str | None = None, socket: str | None = None, store: str | None = None) -> None:
        self.file = paths.config_file(config)
        self.socket = paths.socket_file(socket, config)
        self._overrides = list(_from_environment(os.environ))
        self.variables = {each.source: os.environ[each.source] for each in self._overrides if each.key[0] != "daemon"}
        self._picks_daemon = bool(socket)
        self._named_paths = {name: flag for name, flag in (("config", config), ("store", store)) if flag}
        if socket:
            self._overrides.append(Override(("daemon", "socket"), paths.absolute(socket), "--socket"))
        if store:
            self._overrides.append(Override(("store", "dir"), paths.absolute(store), "--store"))

    def suits(self, daemon: Mapping[str, Any], *, variables: bool) -> bool:
        """Whether a daemon, by its ping, has these flags and variables. `--socket` picks one regardless."""
        same_paths = all(
            os.path.realpath(paths.absolute(flag)) == os.path.realpath(str(daemon.get(name)))
            for name, flag in self._named_paths.items()
        )
        same_variables = not variables or self.variables.items() <= daemon["variables"].items()
        return self._picks_daemon or (same_paths and same_variables)

    def load(self) -> Config:
        return self.build(self.read())

    def read(self) -> bytes:
        """The file's content; empty when there is no file."""
        try:
            with open(self.file, "rb") as file:
                return file.read(MAX_FILE_BYTES + 1)
        except FileNotFoundError:
            return b""
        except OSError as error:
            raise ConfigError(f"{self.file}: {error.strerror}") from None

    def build(self, content: bytes) -> Config:
        tables = self._tables(content)
        _convert(tables, self.file)
        for override in self._overrides:
            _set(tables, override.key, override.value)
            _convert(tables, override.source)
        if any(override.source == "CONTEXT_MODE_DISABLED" for override in self._overrides):
            for rule in (rule for name in _RULE_TABLES for rule in tables.get(name, {}).values()):
                rule.pop("enabled", None)
        folder = os.path.dirname(self.file)
        for (table, key), default in (
            (("daemon", "socket"), paths.default_socket),
            (("store", "dir"), paths.default_store),
        ):
            _set(tables, (table, key), paths.absolute(tables.get(table, {}).get(key) or default(), folder))
        config = _convert(tables, self.file)
        if problem := next(_contradictions(config), None):
            raise ConfigError(f"{self.file}: {problem}")
        return config

    def hidden(self, content: bytes) -> dict[str, str]:
        """The keys that the file sets in vain, each with the variable or flag that beats it."""
        written = {key.lower(): value for key, value in flatten(self._tables(content)).items()}
        return {
            key: override.source
            for override in self._overrides
            if written.get(key := ".".join(override.key).lower(), override.value) != override.value
        }

    def _tables(self, content: bytes) -> Tables:
        if len(content) > MAX_FILE_BYTES:
            raise ConfigError(f"{self.file}: larger than {MAX_FILE_BYTES:,} bytes")
        try:
            return _normalised(tomllib.loads(_decoded(content)))
        except (tomllib.TOMLDecodeError, ConfigError) as error:
            raise ConfigError(f"{self.file}: {error}") from None
        except (RecursionError, ValueError):
            raise ConfigError(f"{self.file}: a value is too large or nested too deeply") from None


def flatten(tables: Tables, prefix: str = "") -> dict[str, object]:
    flat: dict[str, object] = {}
    for key, value in tables.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def _decoded(content: bytes) -> str:
    try:
        return paths.config_text(content)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"line {line} is not UTF-8; save the file as UTF-8") from None


def _normalised(tables: Tables) -> Tables:
    """Refuses unknown keys by name, and evens out the letter case of tier names and log levels."""
    sections = {field.name: field.type for field in msgspec.structs.fields(Config)}
    for name, table in tables.items():
        if name not in sections:
            raise _unknown(name, "", list(sections))
        if name not in _RULE_TABLES:
            _normalise_table(table, name, sections[name])
            continue
        if not isinstance(table, dict):
            raise ConfigError(f'{name} must be a table of rules, such as [{name}."name*"]')
        for glob, rule in table.items():
            _normalise_table(rule, f'{name}."{glob}"', _RULE_TABLES[name])
            _convert(rule, f'{name}."{glob}"', _RULE_TABLES[name])
    return tables


def _normalise_table(table: object, name: str, shape: type[msgspec.Struct]) -> None:
    if not isinstance(table, dict):
        raise ConfigError(f"{name} must be a table: write [{name}] and its keys on the lines below")
    for key, value in table.items():
        if key not in shape.__struct_fields__:
            if isinstance(value, dict) and shape in _RULE_TABLES.values():
                raise ConfigError(f'a rule name with a dot needs quotes: write [{name[:-1]}.{key}"]')
            raise _unknown(key, f"{name}.", list(shape.__struct_fields__))
        if isinstance(value, str) and "\0" in value:
            raise ConfigError(f"{name}.{key} holds a NUL character")
        if isinstance(value, str) and key in ("tier", "log_level"):
            table[key] = value.strip().upper() if key == "tier" else value.strip().lower()


def _unknown(key: str, prefix: str, known: list[str]) -> ConfigError:
    homes = [f.name for f in msgspec.structs.fields(Config) if key in getattr(f.type, "__struct_fields__", ())]
    if close := difflib.get_close_matches(key.lower(), known, 1, 0.8 if homes else 0.6):
        hint = f"did you mean {close[0]}?"
    else:
        hint = f"did you mean to put it under [{homes[0]}]?" if homes else f"the keys here are {', '.join(known)}"
    return ConfigError(f"unknown key {prefix}{key}; {hint}")


def _convert(tables: Tables, source: str, shape: Any = Config) -> Config:
    try:
        converted: Config = msgspec.convert(tables, shape)
    except msgspec.ValidationError as error:
        problem, _, key = str(error).replace("`", "").partition(" - at $.")
        problem = problem.replace(" | null", "").replace("Expected", "expected")
        if problem.startswith("Invalid enum"):
            choices = "L0, L1 or L2" if key.endswith("tier") else "debug, info, warning or error"
            problem = f"expected {choices}, got {problem.removeprefix('Invalid enum value ')}"
        raise ConfigError(f"{source}: {key}: {problem}") from None
    return converted


def _contradictions(config: Config) -> Iterator[str]:
    budget, delegate = config.budget, config.delegate
    if budget.warn >= budget.handoff:
        yield f"budget.warn ({budget.warn}) must be below budget.handoff ({budget.handoff})"
    if config.history.to >= config.history.at:
        yield f"history.to ({config.history.to}) must be below history.at ({config.history.at})"
    for glob, rule in config.models.items():
        if (rule.warn or budget.warn) >= (rule.handoff or budget.handoff):
            yield f'models."{glob}": warn ({rule.warn or budget.warn}) must be below handoff'
    for pattern in budget.overflow_patterns:
        try:
            if re.search(pattern, ""):
                yield f"budget.overflow_patterns: {pattern!r} matches every error"
        except (re.error, ValueError, RecursionError, OverflowError) as error:
            yield f"budget.overflow_patterns: {pattern!r} is not a regular expression: {error}"
    if delegate.url and delegate.command:
        yield "set delegate.url or delegate.command, not both"
    if delegate.url and not delegate.url.lower().startswith(("http://", "https://")):
        yield "delegate.url must start with http:// or https://"
    if remote := config.store.remote:
        if not remote.lower().startswith(_REMOTE_SCHEMES):
            yield f"store.remote must start with one of {', '.join(_REMOTE_SCHEMES)}"
        if re.match(r"\w+://[^/]*:.*@", remote) or "?" in remote:
            yield "store.remote must hold no credentials or query; use the cloud's environment variables"


def _from_environment(environ: Mapping[str, str]) -> Iterator[Override]:
    for name, (table, key, parse) in _VARIABLES.items():
        if value := environ.get(name, "").strip():
            try:
                yield Override((table, key), parse(value), name)
            except ValueError:
                raise ConfigError(f"{name}: expected a number, got {value!r}") from None
    name = "CONTEXT_MODE_TOOL_OVERRIDES"
    for entry in filter(str.strip, environ.get(name, "").split(",")):
        glob, _, tier = (part.strip() for part in entry.rpartition(":"))
        if not glob or tier.upper() not in ("L0", "L1", "L2"):
            raise ConfigError(f"{name}: expected TOOL:L0, TOOL:L1 or TOOL:L2, got {entry.strip()!r}")
        yield Override(("tools", glob, "tier"), tier.upper(), name)


def _set(tables: Tables, key: tuple[str, ...], value: object) -> None:
    for part in key[:-1]:
        tables = tables.setdefault(next((name for name in tables if name.lower() == part.lower()), part), {})
    tables[key[-1]] = value

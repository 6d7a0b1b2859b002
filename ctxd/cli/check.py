"""Check the config file, and the environment variables that override it. It exits 1 if a setting is wrong.

example:
  ctxd check --config ./config.toml
"""

import argparse
import os

from ctxd.cli import options
from ctxd.cli.terminal import printable
from ctxd.errors import ConfigError
from ctxd.gateway import configured
from ctxd.store import remote


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_locations(parser)


def run(args: argparse.Namespace) -> int:
    sources = options.sources(args)
    content = sources.read()
    config = sources.build(content)
    remote.check_available(config.store)
    if problem := configured.first_problem(config.gateway):
        raise ConfigError(f"{sources.file}: {problem}")
    rules = f"rules for tools: {len(config.tools)}, commands: {len(config.commands)}, models: {len(config.models)}"
    verdict = f"is good ({rules})" if os.path.exists(sources.file) else "does not exist, so the defaults apply"
    print(printable(f"{sources.file} {verdict}"))
    for key, source in sources.hidden(content).items():
        print(printable(f"{key} is set in the file, but {source} overrides it"))
    return 0

"""Show what ctxd did: which outputs it shortened and why, each cut, what the model fetched back, and the cost.

With no SESSION it covers the 50 most recent. It works with the daemon down.

examples:
  ctxd report
  ctxd report 3fa9c2 --cut 2
  ctxd report 3fa9c2 --html session.html
"""

import argparse
from contextlib import closing, suppress
from functools import partial

import anyio
from msgspec.structs import replace

from ctxd import logs
from ctxd.cli import options
from ctxd.cli.status import snapshot
from ctxd.cli.stories import report_writer
from ctxd.config import Config, StoreSettings
from ctxd.errors import ConfigError
from ctxd.report import live
from ctxd.store import Store

_KNOWN_AGENTS = 1000


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("session", metavar="SESSION", nargs="?", help="a session's id, or the start of one")
    report_writer.add_flags(parser)
    options.add_locations(parser)


def run(args: argparse.Namespace) -> int:
    sources = options.sources(args)
    state = snapshot(sources, _KNOWN_AGENTS)  # which also makes the daemon save its ledgers
    config = Config(store=StoreSettings(dir=state.store.dir, remote=state.store.remote))
    with suppress(ConfigError):  # the daemon runs on, with its last good config
        config = replace(config, models=sources.load().models)
    with (
        closing(Store(config.store)) as store,
        report_writer.ReportWriter(args, replayed=False, named=args.session is not None) as shown,
        logs.silenced(),
    ):

        async def tell() -> None:
            async for builder in live.stories(config, state.sessions, args.session):
                shown.add(builder.story, partial(live.texts_of, builder, store), partial(live.cut_of, builder, store))

        anyio.run(tell)
        shown.show()
    return 0

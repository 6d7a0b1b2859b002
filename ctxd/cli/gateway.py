"""Serve a model API on loopback, shortening tool results and cutting long histories on their way to it.

The first line of stdout is the base URL to use in place of the upstream's. It holds a secret, which stays the same
across restarts. The log goes to stderr. This works with or without the daemon.

example:
  ctxd gateway --upstream http://127.0.0.1:8080/v1 --listen 8400
"""

import argparse
import os
from functools import partial

from ctxd.agents import upstreams
from ctxd.cli import options
from ctxd.cli.terminal import complain
from ctxd.daemon import last_good
from ctxd.errors import StoreError
from ctxd.gateway import addresses
from ctxd.projects import current_folder


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--upstream", metavar="URL", required=True, help="the base URL of the model's API")
    parser.add_argument("--listen", metavar="[HOST:]PORT", default="0", help="on loopback (default: any free port)")
    options.add_locations(parser)


def run(args: argparse.Namespace) -> int:
    from ctxd.gateway import service

    sources, upstream = options.sources(args), upstreams.fixed(args.upstream)
    config = last_good.usable(sources, sources.read())
    listener = addresses.listen(args.listen)
    settings = addresses.Settings(_secret(config.store.dir), upstream, own_folder=current_folder())
    lifetime = partial(service.until_signalled, addresses.base_url(listener, settings.secret))
    service.serve(sources, config, settings, listener, lifetime)
    os._exit(0)  # a usual exit waits for worker threads, and one may be stuck on a disk or a remote


def _secret(store: str) -> str:
    try:
        return addresses.kept_secret(store)
    except StoreError as error:
        complain(f"{error}; the base URL will change at a restart")
        return addresses.new_secret()

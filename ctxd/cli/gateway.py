"""Give any program a model API on loopback that shortens tool results and cuts long histories on the way.

The first line of stdout is the base URL to use in place of the real server's, the upstream. Keep it private: it holds a
secret, which stays the same across restarts.

With --upstream this command is the gateway. It logs to stderr, and works with or without the daemon. With --url the
daemon is the gateway, for a server that is listed under [gateway.upstreams] in the config file.

examples:
  ctxd gateway --upstream http://127.0.0.1:8080/v1 --listen 8401
  ctxd gateway --url local
"""

import argparse
import os
from functools import partial

from ctxd.agents import upstreams
from ctxd.cli import gateway_checks, options
from ctxd.cli.terminal import complain
from ctxd.config_sources import Sources
from ctxd.daemon import embedded, last_good
from ctxd.errors import ConfigError, StoreError
from ctxd.gateway import addresses, configured
from ctxd.projects import current_folder


def configure(parser: argparse.ArgumentParser) -> None:
    job = parser.add_mutually_exclusive_group(required=True)
    job.add_argument("--upstream", metavar="URL", help="the base URL of the model's API")
    job.add_argument("--url", metavar="NAME", help="print the base URL for this upstream of the daemon's gateway")
    parser.add_argument("--listen", metavar="[HOST:]PORT", help="where to listen, on loopback (default: any free port)")
    options.add_locations(parser)


def run(args: argparse.Namespace) -> int:
    sources = options.sources(args)
    if args.url is not None:
        if args.listen:
            complain("--listen goes with --upstream; the daemon's port is `listen` under [gateway]")
            return 2
        _print_url(sources, args.url)
        return 0

    from ctxd.gateway import service

    upstream, config = upstreams.fixed(args.upstream), last_good.usable(sources, sources.read())
    listener = addresses.listen(addresses.parse(args.listen or "0", "--listen"))
    secret = _secret(config.store.dir)
    settings = addresses.Settings({secret: upstream}, own_folder=current_folder())
    lifetime = partial(service.until_signalled, addresses.address_of(listener).base_url(secret))
    service.serve(sources, config, settings, listener, lifetime)
    os._exit(0)  # a usual exit waits for worker threads, and one may be stuck on a disk or a remote


def _print_url(sources: Sources, name: str) -> None:
    """Goes by the daemon's config file, which may not be this shell's, and may be newer than what it serves."""
    daemon = embedded.find_daemon(sources, tiering=False)
    theirs = Sources(str(daemon["config"]), store=str(daemon["store"])) if daemon else sources
    config = theirs.load()
    if name not in config.gateway.upstreams:
        known = ", ".join(config.gateway.upstreams)
        hint = f"it has {known}" if known else f'add `{name} = "URL"` under [gateway.upstreams]'
        raise ConfigError(f"{theirs.file} has no upstream named {name!r}; {hint}")
    configured.upstream(config.gateway, name)
    address = configured.address(config.gateway)
    print(address.base_url(addresses.secret_for(name, addresses.kept_secret(config.store.dir))))
    if not daemon:
        complain("no daemon serves this yet; start one with `ctxd serve`, or for good with `ctxd install systemd`")
    elif (health := gateway_checks.health(sources.socket)) and health.problem:
        complain(f"the daemon does not serve this yet: {health.problem}")


def _secret(store: str) -> str:
    try:
        return addresses.kept_secret(store)
    except StoreError as error:
        complain(f"{error}; the base URL will change at a restart")
        return addresses.new_secret()

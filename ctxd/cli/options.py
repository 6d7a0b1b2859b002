"""The flags that commands share."""

import argparse

from ctxd import paths
from ctxd.config_sources import Sources


def add_locations(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("locations")
    group.add_argument("--config", metavar="FILE", help="the config file (default: ~/.config/ctxd/config.toml)")
    group.add_argument("--socket", metavar="PATH", help="the daemon's socket (default: in $XDG_RUNTIME_DIR/ctxd)")
    group.add_argument("--store", metavar="DIR", help="the store's folder (default: ~/.local/state/ctxd)")


def location_flags(args: argparse.Namespace) -> dict[str, str]:
    """Those that were given, with absolute paths, to pass on to another ctxd."""
    given = {"--config": args.config, "--socket": args.socket, "--store": args.store}
    return {flag: paths.absolute(path) for flag, path in given.items() if path}


def program(rest: list[str]) -> list[str]:
    """Another program's command line, from what follows ctxd's own flags."""
    return rest[1:] if rest[:1] == ["--"] else rest


def sources(args: argparse.Namespace) -> Sources:
    return Sources(args.config, args.socket, args.store)

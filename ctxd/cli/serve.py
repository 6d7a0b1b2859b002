"""Run the daemon in the foreground. To keep it running as a service, use `ctxd install systemd`.

It reloads the config file when you save that, and on SIGHUP. If the file has a [gateway] section, it serves that
gateway too. The log goes to stderr: in colour on a terminal, otherwise as JSON lines.

examples:
  ctxd serve
  ctxd serve 2>&1 | jq -c 'select(.event == "tiered")'
"""

import argparse
import gc
import os

from ctxd.cli import options

_OBJECTS_PER_COLLECTION = 20_000  # reading a history makes thousands, and next to no cycles


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_locations(parser)


def run(args: argparse.Namespace) -> int:
    from ctxd.daemon.service import serve
    from ctxd.gateway.hosting import hosting

    gc.freeze()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    serve(options.sources(args), hosting)
    os._exit(0)  # a usual exit waits for worker threads, and one may be stuck on a disk or a remote

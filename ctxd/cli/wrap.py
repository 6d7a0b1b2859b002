"""Run an agent with its model calls going through ctxd, which shortens outputs and makes room. No file is edited.

The calls pass through a gateway on loopback, which ends with the agent. For an agent that ctxd knows, they go on to the
server that the agent is set to use.

Any other program gets the gateway's address in OPENAI_BASE_URL, ANTHROPIC_BASE_URL and similar variables. Its calls go
on to --upstream, or else to the servers that those variables named before.

examples:
  ctxd wrap codex exec "Fix the failing test"
  ctxd wrap --upstream http://127.0.0.1:8080 -- python agent.py
"""

import argparse
import os
import shutil
import tempfile

from ctxd.agents import WRAPPABLE
from ctxd.agents.launching import WrapOptions
from ctxd.cli import options
from ctxd.cli.terminal import cannot_run, complain
from ctxd.daemon import last_good
from ctxd.gateway import addresses, launch_plan, wrapping
from ctxd.gateway.unused import UnusedNotice
from ctxd.projects import current_folder


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--upstream", metavar="URL", help="the base URL of the model's API")
    options.add_locations(parser)
    known = f"{', '.join(WRAPPABLE)}, or any other program"
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="AGENT [ARGS...]", help=known)


def run(args: argparse.Namespace) -> int:
    command = options.program(args.command)
    if not command:
        complain("no agent to run; try `ctxd wrap codex`")
        return 2
    program, *arguments = command
    wrapping.hold_standard_descriptors()
    listener, secret = addresses.listen(addresses.Address()), addresses.new_secret()
    scratch = tempfile.mkdtemp(prefix="ctxd-wrap-")
    try:
        flags = tuple(f"{flag}={path}" for flag, path in options.location_flags(args).items())
        gateway = addresses.address_of(listener).base_url(secret)
        config = last_good.usable(sources := options.sources(args), sources.read())
        breaks = config.history.cuts_after_break
        wanted = WrapOptions(arguments, gateway, scratch, args.upstream, flags=flags, cuts_after_break=breaks)
        launch = launch_plan.plan(program, wanted)
        folder, name = launch.cwd or current_folder(), os.path.basename(program)
        unused, upstreams = UnusedNotice(program, arguments), {"": launch.upstream} | launch.other_upstreams
        settings = addresses.Settings(
            {secret + suffix: unused.watching(choose) for suffix, choose in upstreams.items()},
            folder,
            limit=launch.limit,
            secret_header=launch.secret_header,
            program=name,
        )
        wrapping.start_gateway(sources, config, settings, listener, scratch, unused.give)
    except BaseException:
        shutil.rmtree(scratch)
        raise
    if launch.notice:
        complain(launch.notice)
    try:
        wrapping.become(program, launch.arguments, launch.variables)
    except OSError as error:
        return cannot_run(program, error)

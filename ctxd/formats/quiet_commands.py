"""Shell commands that change things and show no document, so that no page or file can be the start of their output.

Where an API has no error flag, only this tells an agent's notice of a refusal from a command that printed its wording.
"""

import re

MAX_COMMAND_CHARS = 4096

_PROGRAM = (
    r"(?:cd|rm|rmdir|mv|mkdir|touch|chmod|chown|ln|kill|pkill|killall|truncate|dropdb|cp(?! [^;&\n]*/dev/)"
    r"|git (?:add|commit|push|pull|reset|checkout|switch|restore|clean|rm|mv|merge|rebase|revert|branch -[dD])"
    r"|(?:npm|pnpm|yarn|pip3?|uv|cargo|brew|apt(?:-get)?) (?:install|uninstall|add|remove|update|upgrade|publish)"
    r"|docker (?:rm|rmi|stop|kill|push|compose down|(?:system|volume|image) (?:prune|rm))"
    r"|(?:kubectl|terraform|helm) (?:apply|delete|destroy|upgrade|uninstall)|systemctl (?:start|stop|restart))"
)
_ARGUMENTS = r"""(?: (?>[^;&|<>()`'"\\\n]|'[^']*+'|"(?>[^"`$\\]|\$(?!\())*+"|>&\d)*+)?"""
_ONE = rf"(?:sudo )?{_PROGRAM}{_ARGUMENTS}"
_QUIET = rf"{_ONE}(?>(?:&&|;|\n)\s*+{_ONE})*+"  # compiled when a refusal is first seen


def is_quiet(command: str | None) -> bool:
    return command is not None and len(command) <= MAX_COMMAND_CHARS and bool(re.fullmatch(_QUIET, command.strip()))

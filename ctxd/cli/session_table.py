"""Sessions with their tasks, as `sessions` and `status` draw them. Their texts are plain, and never markup."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence

from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from ctxd.cli.terminal import printable
from ctxd.session.listing import Listed, ago, shortened

_PIPE_WIDTH = 1000
_TASK_CHARS, _LEAST_TASK_CELLS, _LEAST_FOLDER_CELLS = 160, 24, 12


def as_text(draw: Callable[[int], RenderableType]) -> str:
    """`draw` is given the width."""
    console = Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH)
    with console.capture() as captured:
        console.print(draw(console.width))
    return "".join(f"{line.rstrip()}\n" for line in captured.get().splitlines())


def session_table(sessions: Sequence[Listed], titles: Mapping[str, str], now: float, width: int) -> Table:
    """An id is never clipped."""
    rows = [[each.id, titles.get(each.agent or "", each.agent or "-"), ago(now - each.active_at)] for each in sessions]
    rows = [list(map(printable, row)) for row in rows]
    room = width - sum(max(map(cell_len, column)) + 2 for column in zip(*rows, strict=True))
    folders = [folder_text(each.folder, max(_LEAST_FOLDER_CELLS, room // 3)) for each in sessions]
    room = max(_LEAST_TASK_CELLS, room - max(6, *(each.cell_len for each in folders)) - 2)
    table = Table("SESSION", "AGENT", "ACTIVE", "FOLDER", "TASK", box=None, pad_edge=False, header_style="bold")
    for column in table.columns[:-1]:
        column.no_wrap = True
    for each, row, folder in zip(sessions, rows, folders, strict=True):
        task = task_text(each.request, room, "(continued) " if each.continues else "")
        table.add_row(*map(Text, row), folder, task, style=None if each.has_work else "dim")
    return table


def folder_text(folder: str | None, chars: int) -> Text:
    """Clips a long path at its start, since its end tells the most."""
    home = os.path.expanduser("~")
    if folder and sys.stdout.isatty() and f"{folder}/".startswith(f"{home}/"):
        folder = f"~{folder.removeprefix(home)}"
    shown = printable(folder or "-")
    return Text(shown if len(shown) <= chars else f"…{shown[1 - chars :]}")


def task_text(request: str | None, cells: int, mark: str = "") -> Text:
    text = Text(mark + printable(shortened(" ".join((request or "-").split()), _TASK_CHARS)))
    text.truncate(cells, overflow="ellipsis")
    return text

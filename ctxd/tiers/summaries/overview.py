"""The lines that open an excerpt and say what is there: every file with its count, every rule, every removal."""

from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import accumulate

Overview = Callable[[int], str]  # from the room that is left, to a line

_FILES_SHARE = 0.8
_NAMES_SHARE = 0.95
_FOLDERS_SHARE = 0.4
_MORE_BYTES = len(", and 1000000 more]\n")


def items_line(title: str, items: list[str], room: int) -> str:
    """As many of the items as fit, and the number of the others."""
    sizes = accumulate(len(item.encode()) + 2 for item in items[:room])
    fitting = sum(size <= room - len(title) - 3 - _MORE_BYTES for size in sizes)
    if not fitting:
        return f"[{title}]\n" if len(title) + 3 <= room else ""
    more = f", and {len(items) - fitting} more" if fitting < len(items) else ""
    return f"[{title}: {', '.join(items[:fitting])}{more}]\n"


def names_line(folders: dict[bytes, list[bytes]], room: int) -> str:
    """Every name of a listing after its folder, or nothing if they do not all fit."""
    groups = (
        b"%s{%s}" % (folder, b", ".join(names)) if names[1:] else folder + names[0] for folder, names in folders.items()
    )
    line = b"[all %d, by folder: %s]\n" % (sum(map(len, folders.values())), b", ".join(groups))
    return line.decode(errors="ignore") if len(line) <= _NAMES_SHARE * room else ""


def files_line(title: str, counts: Counter[bytes], room: int) -> str:
    """Each file by its path; failing that, by its name after its folder; failing that, each folder."""
    named = {path.decode(errors="ignore"): times for path, times in counts.items()}
    by_path = [f"{path} ×{times}" for path, times in named.items()]
    folders: dict[str, dict[str, int]] = defaultdict(dict)
    for path, times in named.items():
        folder, slash, name = path.rpartition("/")
        folders[folder + slash][name] = times
    by_name = [
        f"{folder}{{{', '.join(f'{name} ×{times}' for name, times in files.items())}}}"
        for folder, files in folders.items()
    ]
    for items in (by_path, by_name):
        if sum(len(item.encode()) + 2 for item in items) + len(title) + 2 * _MORE_BYTES <= _FILES_SHARE * room:
            return items_line(title, items, room)
    if len(folders) == 1:
        return items_line(title, [f"{path} ×{times}" for path, times in Counter(named).most_common()], room // 2)
    totals = Counter({folder or "./": sum(files.values()) for folder, files in folders.items()})
    by_folder = [f"{folder} ×{times}" for folder, times in totals.most_common()]
    return items_line(f"{title}, by folder", by_folder, int(_FOLDERS_SHARE * room))

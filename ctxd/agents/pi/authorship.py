"""What pi sends in the user's role. None of its own tools asks the user."""

from ctxd.formats.inserts import Insert

_ABSOLUTE_PATH = r'"(?:/|[A-Za-z]:[\\/])[^"\n]*+"'

INSERTS: tuple[Insert, ...] = (
    Insert(
        "model",
        r"(?:The conversation history before this point was compacted into the following summary"
        r"|The following is a summary of a branch that this conversation came back from):\n\n<summary>\n.*</summary>",
    ),
    # A command that the user ran with `!`.
    Insert(
        "tool",
        r"Ran `(?>.*?`\n(?=```\n|\(no output\)))(?:```\n.*\n```|\(no output\))"
        r"(?:\n\n(?:\(command cancelled\)|Command exited with code -?\d++))?"
        r"(?:\n\n\[Output truncated[^\n]*\])?\s*+\Z",
    ),
    Insert("agent", rf'<skill name="[^"\n]++" location={_ABSOLUTE_PATH}>\n.*\n</skill>(?=\n\n|\s*+\Z)'),
    Insert("tool", rf"<file name={_ABSOLUTE_PATH}>.*</file>(?=\n|\Z)"),
)

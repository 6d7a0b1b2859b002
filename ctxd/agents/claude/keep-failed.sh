# Claude Code sources this before each command. It shows only 10,000 characters of one that fails and deletes the rest,
# so as such a command's shell exits, its output file is copied to where ctxd looks. Its exit code does not change.
ctxd_keep_failed() (
    [ "$1" != 0 ] && [ -f "/proc/$$/fd/1" ] && [ "$(wc -c <"/proc/$$/fd/1")" -gt 10000 ] || exit 0
    umask 077
    mkdir -p "$CTXD_CLAUDE_RESULTS" && head -c 67108865 "/proc/$$/fd/1" >|"$CTXD_CLAUDE_RESULTS/ctxd-failed-$$.txt"
)
[ -z "${CTXD_CLAUDE_RESULTS:-}" ] || trap 'ctxd_keep_failed "$?" 2>/dev/null || :' EXIT

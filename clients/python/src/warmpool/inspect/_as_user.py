"""Reading and writing a file as another user. The server moves files as the pool's, so these go through a shell."""

import errno
import os

from .._lease import AsyncLease
from .._results import Result

_SYSTEM = {"PATH": "/usr/bin:/bin", "LC_ALL": "C"}  # no sample can write to these

_READ = 'exec head -c "$2" < "$1"'

# $1 is the file and $2 its new size. It is written in place, which keeps its links, owner and mode, but only once it
# has grown to that size, so a full disk leaves it as it was.
_WRITE = """
set -e
mkdir -p -- "$(dirname -- "$1")"
before=$(stat -Lc '%s %Y' -- "$1" 2>/dev/null) || true
size=${before% *}
true >> "$1"
[ -f "$1" ] || exec cat > "$1"
if [ "$2" -gt "${size:=0}" ] && ! head -c "$(($2 - size))" /dev/zero >> "$1"; then
    if [ "$before" ]; then truncate -s "$size" -- "$1"; else rm -- "$(readlink -f -- "$1")"; fi
    exit 1
fi
dd of="$1" bs=64k conv=notrunc status=none
truncate -s "$2" -- "$1"
# Python takes a source with the same size and second for the one that it has compiled.
if [ "${1##*.}" = py ] && [ "$(stat -Lc '%s %Y' -- "$1")" = "$before" ]; then
    sleep 1
    touch -- "$1"
fi
"""

_SHELL_ERRORS = {
    "permission denied": errno.EACCES,
    "is a directory": errno.EISDIR,
    "no such file": errno.ENOENT,
    "not a directory": errno.ENOTDIR,
    "no space left": errno.ENOSPC,
}


async def read_as(lease: AsyncLease, user: str, file: str, limit: int) -> bytes:
    data = bytearray()
    command = ["/bin/sh", "-c", _READ, "sh", file, str(limit + 1)]
    _check(await lease.exec(command, user=user, env=_SYSTEM, on_stdout=data.extend), file)
    if len(data) > limit:
        raise OSError(errno.EFBIG, os.strerror(errno.EFBIG), file)
    return bytes(data)


async def write_as(lease: AsyncLease, user: str, file: str, contents: str | bytes) -> None:
    size = len(contents.encode() if isinstance(contents, str) else contents)
    path = "./-" if file == "-" else file  # which stat and touch would take for a stream
    command = ["/bin/sh", "-c", _WRITE, "sh", path, str(size)]
    _check(await lease.exec(command, stdin=contents, user=user, env=_SYSTEM), file)


def _check(result: Result, file: str) -> None:
    """Raises the `OSError` that the shell's message stands for."""
    reason = result.stderr.rpartition(": ")[2].lower()  # after the file's name, which could say anything
    for text, number in _SHELL_ERRORS.items():
        if not result.ok and text in reason:
            raise OSError(number, os.strerror(number), file)
    result.check()

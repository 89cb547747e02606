"""The exceptions that the server's codes become, and their base."""

import errno
import os
from collections.abc import Mapping
from typing import Any


class Error(Exception):
    """The base of this package's exceptions. A file's errors are plain `OSError`s instead."""

    code: str = ""
    """The server's name for the error, if it came from there."""
    kind: str | None = None
    """For a command: "invalid" will fail again, "not_run" never started, "unknown" may have run."""


class InvalidError(Error, ValueError):
    """The request is malformed or past a limit."""


class RefusedError(Error, PermissionError):
    """The server's policy forbids the request, or its token is wrong."""


class NotFoundError(Error, LookupError):
    """There is no such workspace, snapshot, pool, lease or process."""


class ExistsError(Error, FileExistsError):
    """A workspace or a snapshot has that name already."""


class ExhaustedError(Error, TimeoutError):
    """No container came free in time. Nothing ran."""


class UnavailableError(Error, ConnectionError):
    """The server or its engine cannot be reached."""


class LostError(Error):
    """The container has died, or its lease has ended."""


class UnreachableError(UnavailableError, LostError):
    """A workspace's container is paused, silent or behind an outage. Nothing has been removed.

    It reconnects by itself. `resume()` unpauses it, and `resume(force=True)` gives the container up.
    """


class InUseError(Error):
    """Another client's private server has the workspace, until that client ends."""


class DirectoryGoneError(Error):
    """The folder that the shell state names is missing, so the command did not run.

    Do not retry it: the next command starts in the workdir.
    """


class SaveMissingError(Error):
    """The saved files of a workspace or a snapshot are not in the server's state folder."""


class SaveDamagedError(Error):
    """The saved files of a workspace or a snapshot are cut short, or fail their checksum."""


class RestlessError(Error):
    """The files kept changing under processes that could not be held still, so nothing was saved."""


class OutputGapError(Error):
    """Raised by `Process.follow` where output was dropped before it was read."""

    missed: int
    """How many bytes."""
    offset: int
    """Where the output goes on."""


_CLASSES: dict[str, type[Error]] = {
    "bad_range": InvalidError,
    **dict.fromkeys(["bad_request", "invalid", "invalid_path", "body_too_large", "unenforceable"], InvalidError),
    **dict.fromkeys(["refused", "unauthorized"], RefusedError),
    **dict.fromkeys(["not_found", "no_process", "no_interpreter"], NotFoundError),
    **dict.fromkeys(["engine_unavailable", "closed"], UnavailableError),
    **dict.fromkeys(["container_lost", "workspace_lost", "released", "expired"], LostError),
    "workspace_unreachable": UnreachableError,
    "in_use": InUseError,
    "exists": ExistsError,
    "exhausted": ExhaustedError,
    "directory_gone": DirectoryGoneError,
    "save_missing": SaveMissingError,
    "save_damaged": SaveDamagedError,
    "restless": RestlessError,
}

_ERRNOS = {
    "file_not_found": errno.ENOENT,
    "permission_denied": errno.EACCES,
    "not_permitted": errno.EPERM,
    "read_only": errno.EROFS,
    "file_exists": errno.EEXIST,
    "not_empty": errno.ENOTEMPTY,
    "is_a_directory": errno.EISDIR,
    "not_a_directory": errno.ENOTDIR,
    "link_loop": errno.ELOOP,
    "cross_device": errno.EXDEV,
    "no_space": errno.ENOSPC,
    "busy": errno.EBUSY,
    "try_again": errno.EAGAIN,
    "name_too_long": errno.ENAMETOOLONG,
    "invalid_argument": errno.EINVAL,
    "file_too_large": errno.EFBIG,
}


def from_problem(problem: Mapping[str, Any]) -> Exception:
    code = problem["code"]
    if code in _ERRNOS and "path" in problem:
        text = os.strerror(_ERRNOS[code])
        _, found, limit = problem["detail"].rpartition("no space left on device: ")
        if code == "no_space" and found:
            text += f": {limit}"
        return OSError(_ERRNOS[code], text, problem["path"])
    kind = problem.get("error_kind")
    error = _CLASSES.get(code, InvalidError if kind == "invalid" else Error)(problem["detail"])
    error.code, error.kind = code, kind
    return error

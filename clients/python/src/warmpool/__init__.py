"""Run untrusted commands in warm, hardened containers.

>>> with warmpool.Client() as pool:
...     pool.run(["python3", "-c", "print(6 * 7)"]).stdout
'42\\n'
"""

from ._client import AsyncClient
from ._errors import (
    CommandError,
    CommandTimeoutError,
    Error,
    ExhaustedError,
    InvalidError,
    LostError,
    NotFoundError,
    RefusedError,
    ScriptError,
    ScriptTimeoutError,
    UnavailableError,
)
from ._lease import AsyncLease
from ._place import AsyncPlace, AsyncProcess
from ._private import Private
from ._requests import Job, Step
from ._results import FileInfo, ProcessInfo, Result, ScriptResult, Snapshot, Usage, WorkspaceInfo
from ._sync import Client, Lease, Place, Process, Workspace
from ._workspace import AsyncWorkspace

__all__ = [
    "AsyncClient",
    "AsyncLease",
    "AsyncPlace",
    "AsyncProcess",
    "AsyncWorkspace",
    "Client",
    "CommandError",
    "CommandTimeoutError",
    "Error",
    "ExhaustedError",
    "FileInfo",
    "InvalidError",
    "Job",
    "Lease",
    "LostError",
    "NotFoundError",
    "Place",
    "Private",
    "Process",
    "ProcessInfo",
    "RefusedError",
    "Result",
    "ScriptError",
    "ScriptResult",
    "ScriptTimeoutError",
    "Snapshot",
    "Step",
    "UnavailableError",
    "Usage",
    "Workspace",
    "WorkspaceInfo",
]

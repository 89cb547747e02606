"""Run untrusted commands in warm, hardened containers.

>>> with warmpool.Client() as pool:
...     pool.run(["python3", "-c", "print(6 * 7)"]).stdout
'42\\n'
"""

from ._client import AsyncClient
from ._errors import (
    CommandError,
    CommandTimeoutError,
    DirectoryGoneError,
    Error,
    ExhaustedError,
    ExistsError,
    InvalidError,
    LostError,
    NotFoundError,
    OutputGapError,
    OutputTruncatedError,
    RefusedError,
    SaveMissingError,
    ScriptError,
    ScriptTimeoutError,
    ToolError,
    UnavailableError,
)
from ._lease import AsyncLease
from ._place import AsyncPlace
from ._private import Private
from ._process import AsyncProcess
from ._requests import Cmd, ExecOptions, Job, JobOptions, ScriptOptions, Step, WorkspaceOptions
from ._results import FileInfo, Output, ProcessInfo, Result, ScriptResult, Snapshot, Usage, WorkspaceInfo
from ._sync import Client, Lease, Place, Process, Workspace
from ._workspace import AsyncWorkspace

__all__ = [
    "AsyncClient",
    "AsyncLease",
    "AsyncPlace",
    "AsyncProcess",
    "AsyncWorkspace",
    "Client",
    "Cmd",
    "CommandError",
    "CommandTimeoutError",
    "DirectoryGoneError",
    "Error",
    "ExecOptions",
    "ExhaustedError",
    "ExistsError",
    "FileInfo",
    "InvalidError",
    "Job",
    "JobOptions",
    "Lease",
    "LostError",
    "NotFoundError",
    "Output",
    "OutputGapError",
    "OutputTruncatedError",
    "Place",
    "Private",
    "Process",
    "ProcessInfo",
    "RefusedError",
    "Result",
    "SaveMissingError",
    "ScriptError",
    "ScriptOptions",
    "ScriptResult",
    "ScriptTimeoutError",
    "Snapshot",
    "Step",
    "ToolError",
    "UnavailableError",
    "Usage",
    "Workspace",
    "WorkspaceInfo",
    "WorkspaceOptions",
]

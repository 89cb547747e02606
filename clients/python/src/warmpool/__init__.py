"""Run untrusted commands in warm, hardened containers.

>>> with warmpool.Client() as pool:
...     pool.run(["python3", "-c", "print(6 * 7)"]).stdout
'42\\n'
"""

from ._cells import CellException, CellResult, InterpreterInfo
from ._client import AsyncClient
from ._errors import (
    DirectoryGoneError,
    Error,
    ExhaustedError,
    ExistsError,
    InUseError,
    InvalidError,
    LostError,
    NotFoundError,
    OutputGapError,
    RefusedError,
    RestlessError,
    SaveDamagedError,
    SaveMissingError,
    UnavailableError,
    UnreachableError,
)
from ._lease import AsyncLease
from ._private import Private
from ._process import AsyncProcess
from ._requests import Cmd, CodeOptions, ExecOptions, Expect, Job, JobOptions, ScriptOptions, Step, WorkspaceOptions
from ._results import (
    Change,
    CheckReport,
    CommandError,
    CommandTimeoutError,
    Damage,
    FileInfo,
    Mismatch,
    Output,
    OutputTruncatedError,
    ProcessInfo,
    Result,
    ScriptResult,
    Snapshot,
    Usage,
    WorkspaceInfo,
)
from ._sandbox import AsyncSandbox
from ._scripts import ScriptError, ScriptTimeoutError, ToolError
from ._sync import Client, Lease, Process, Sandbox, Workspace
from ._workspace import AsyncWorkspace

__all__ = [
    "AsyncClient",
    "AsyncLease",
    "AsyncProcess",
    "AsyncSandbox",
    "AsyncWorkspace",
    "CellException",
    "CellResult",
    "Change",
    "CheckReport",
    "Client",
    "Cmd",
    "CodeOptions",
    "CommandError",
    "CommandTimeoutError",
    "Damage",
    "DirectoryGoneError",
    "Error",
    "ExecOptions",
    "ExhaustedError",
    "ExistsError",
    "Expect",
    "FileInfo",
    "InUseError",
    "InterpreterInfo",
    "InvalidError",
    "Job",
    "JobOptions",
    "Lease",
    "LostError",
    "Mismatch",
    "NotFoundError",
    "Output",
    "OutputGapError",
    "OutputTruncatedError",
    "Private",
    "Process",
    "ProcessInfo",
    "RefusedError",
    "RestlessError",
    "Result",
    "Sandbox",
    "SaveDamagedError",
    "SaveMissingError",
    "ScriptError",
    "ScriptOptions",
    "ScriptResult",
    "ScriptTimeoutError",
    "Snapshot",
    "Step",
    "ToolError",
    "UnavailableError",
    "UnreachableError",
    "Usage",
    "Workspace",
    "WorkspaceInfo",
    "WorkspaceOptions",
]

"""Is what `import script` finds in a Python process that the script has started.

Such a process, as in a spawn or forkserver pool, must import the script to find
the functions that it is sent. See `publish` in runner.py.
"""

from __future__ import annotations

import builtins
import marshal
import os
import sys
import types
from collections.abc import Callable
from typing import NoReturn


class ToolError(Exception):
    """Pickles as the runner's class of this name."""

    __module__ = "builtins"


def reach_host(*_args: object, **_keywords: object) -> NoReturn:
    raise ToolError("only the script's own process can reach the host; use threads")


def failed_module(error: BaseException) -> types.ModuleType:
    """Returns a module whose every function raises error.

    A pool reports a task's error. If the import fails, it replaces the worker and waits for ever.
    """

    def fail(*_args: object, **_keywords: object) -> NoReturn:
        raise error

    def find(name: str) -> Callable[..., NoReturn]:
        if name.startswith("__"):
            raise AttributeError(name)
        return fail

    module = types.ModuleType("script")
    vars(module)["__getattr__"] = find
    return module


def load() -> None:
    vars(builtins).update(call_tool=reach_host, report_usage=reach_host, ToolError=ToolError)
    with open(os.path.dirname(__file__), "rb") as archive:
        code = marshal.load(archive)
    module = sys.modules["script"] = types.ModuleType("script")
    try:
        exec(code, vars(module))  # noqa: S102
    except (Exception, SystemExit) as error:  # noqa: BLE001
        sys.modules["script"] = failed_module(error if isinstance(error, Exception) else ImportError(repr(error)))


load()

"""The sandbox provider for Inspect AI, which finds it by entry point: `Task(..., sandbox="warmpool")`."""

from ._config import WarmpoolConfig
from ._sandbox import WarmpoolSandbox

__all__ = ["WarmpoolConfig", "WarmpoolSandbox"]

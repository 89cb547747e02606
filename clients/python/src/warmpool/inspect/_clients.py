"""One client, and so one private server, for each config in use."""

from collections import Counter, OrderedDict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from .._client import AsyncClient
from ._config import WarmpoolConfig, server_of

_MAX_IDLE = 2  # a task may have an image for each of a thousand samples


class Clients:
    """Belongs to one event loop, and changes its tables only between awaits."""

    def __init__(self) -> None:
        self._open: OrderedDict[WarmpoolConfig, AsyncClient] = OrderedDict()
        self._users: Counter[WarmpoolConfig] = Counter()

    @asynccontextmanager
    async def use(self, config: WarmpoolConfig) -> AsyncIterator[AsyncClient]:
        key = config.model_copy(update={"env": {}})  # variables go with each command
        if key not in self._open:
            self._open[key] = AsyncClient(server_of(config), image=config.image)
        self._users[key] += 1
        try:
            yield self._open[key]
        finally:
            self._users[key] -= 1
            self._open.move_to_end(key)
            await self.trim(_MAX_IDLE)

    async def trim(self, keep: int) -> None:
        """Closes the clients that are not in use, but for the last few."""
        while len(idle := [key for key in self._open if not self._users[key]]) > keep:
            del self._users[idle[0]]
            await self._open.pop(idle[0]).close()

"""One client, and so one private server, for all the configs that differ only in their image."""

import asyncio
import subprocess
from collections import Counter, OrderedDict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from .._client import AsyncClient
from .._errors import UnavailableError
from .._private import Private, arguments, find_binary
from ._config import BUILD_FIELDS, WarmpoolConfig, server_of

_MAX_IDLE = 2  # a task may have other limits for each of a thousand samples

_BUILD_FLAGS = ("--engine", "--runtime", "--pull", "--platform")


class Clients:
    """Belongs to one event loop, and changes its tables only between awaits."""

    def __init__(self) -> None:
        self._open: OrderedDict[WarmpoolConfig, AsyncClient] = OrderedDict()
        self._users: Counter[WarmpoolConfig] = Counter()
        self._built: dict[WarmpoolConfig, str] = {}
        self.reported = False
        """Whether this eval has been told of its confinement."""

    @asynccontextmanager
    async def use(self, config: WarmpoolConfig) -> AsyncIterator[tuple[AsyncClient, str | None]]:
        """Yields the client, and the image to ask it for."""
        server, image = server_of(config), await self._image_of(config)
        # Variables go with each command. A server that was given an image has no other default.
        others = {name: WarmpoolConfig.model_fields[name].default for name in BUILD_FIELDS}
        key = config.model_copy(update={**others, "env": {}, "image": image and "any"})
        if key not in self._open:
            self._open[key] = AsyncClient(server, image=image)
        self._users[key] += 1
        try:
            yield self._open[key], image
        finally:
            self._users[key] -= 1
            self._open.move_to_end(key)
            await self.trim(_MAX_IDLE)

    async def _image_of(self, config: WarmpoolConfig) -> str | None:
        if not config.setup and not config.dockerfile:
            return config.image
        if config not in self._built:
            self._built[config] = await _build(config)
        return self._built[config]

    async def trim(self, keep: int) -> None:
        """Closes the clients that are not in use, but for the last few."""
        while len(idle := [key for key in self._open if not self._users[key]]) > keep:
            del self._users[idle[0]]
            await self._open.pop(idle[0]).close()

    async def end_eval(self) -> None:
        self.reported, self._built = False, {}
        await self.trim(0)


async def _build(config: WarmpoolConfig) -> str:
    """Returns the image's name. Progress goes to this process's stderr."""
    flags = arguments(Private(**config.model_dump(include=set(BUILD_FIELDS))))
    for flag, following in zip(config.flags, [*config.flags[1:], ""], strict=False):
        if flag.partition("=")[0] in _BUILD_FLAGS:
            flags.append(flag if "=" in flag else f"{flag}={following}")
    if config.image:
        flags.append(f"--image={config.image}")
    process = await asyncio.create_subprocess_exec(
        find_binary(), "build", *flags, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
    )
    try:
        image, _ = await process.communicate()
    finally:
        if process.returncode is None:
            process.terminate()
    if process.returncode:
        raise UnavailableError(f"the build of {config.dockerfile or config.image or 'the image'} failed: see above")
    return image.decode().strip()

"""Lends the official MCP client to a Go test.

Usage: client.py MODE SERVER [ARG...]

It starts the server and prints its tools. Then each line of stdin is a tool call,
answered by a line of stdout. The end of stdin closes the session.
"""

import asyncio
import json
import os
import sys

from mcp import Client, StdioServerParameters


def show(result, **more):
    print(json.dumps(result.model_dump(mode="json", by_alias=True, exclude_none=True) | more), flush=True)


async def call_tool(client, name, arguments):
    reports = []

    async def note(*report):
        reports.append(report)

    result = await client.call_tool(name, arguments, progress_callback=note)
    show(result, progress=len(reports))


async def main(mode, command, *args):
    server = StdioServerParameters(command=command, args=args, env=dict(os.environ))
    async with Client(server, mode=mode) as client:
        show(await client.list_tools())
        while line := await asyncio.to_thread(sys.stdin.readline):
            await call_tool(client, **json.loads(line))


asyncio.run(main(*sys.argv[1:]))

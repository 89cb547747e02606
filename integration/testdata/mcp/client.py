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


def show(result):
    print(result.model_dump_json(by_alias=True, exclude_none=True), flush=True)


async def main(mode, command, *args):
    server = StdioServerParameters(command=command, args=args, env=dict(os.environ))
    async with Client(server, mode=mode) as client:
        show(await client.list_tools())
        while line := await asyncio.to_thread(sys.stdin.readline):
            call = json.loads(line)
            show(await client.call_tool(call["name"], call["arguments"]))


asyncio.run(main(*sys.argv[1:]))

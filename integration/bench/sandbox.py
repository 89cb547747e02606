"""Drives llm-sandbox's pool: a JSON line of settings, then a line for each turn."""

import json
import os
import shlex
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from typing import Any

import docker  # type: ignore
from llm_sandbox.pool import config, docker_pool, session  # type: ignore


def turn(pool: Any, workers: int, request: dict[str, Any]) -> dict[str, Any]:
    """Times the jobs. A lone worker holds its session; others open one a job."""
    command = shlex.join(request["argv"])

    def job(held: Any) -> float:
        start = time.perf_counter()
        with nullcontext(held) if held else session.PooledSandboxSession(pool) as box:
            result = box.execute_command(command)
        if result.exit_code != 0 or result.stdout != request["want"]:
            raise RuntimeError(f"{command}: {result}")
        return time.perf_counter() - start

    with ExitStack() as stack:
        held = None
        if workers == 1:
            held = stack.enter_context(session.PooledSandboxSession(pool))
        threads = stack.enter_context(ThreadPoolExecutor(workers))
        start = time.perf_counter()
        each = list(threads.map(job, [held] * request["n"]))
        return {"each": each, "total": time.perf_counter() - start}


def main() -> None:
    # The end of stdin stops this program, so that no container is half made.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    settings = json.loads(sys.stdin.readline())
    workers = settings["workers"]
    with docker_pool.DockerPoolManager(
        client=docker.DockerClient(base_url=os.environ["DOCKER_HOST"]),
        config=config.PoolConfig(min_pool_size=workers, max_pool_size=workers, health_check_interval=3600),
        lang="python",
        image=settings["image"],
        runtime_configs=settings["hardening"],
        skip_environment_setup=True,
    ) as pool:
        for line in sys.stdin:
            print(json.dumps(turn(pool, workers, json.loads(line))), flush=True)


if __name__ == "__main__":
    main()

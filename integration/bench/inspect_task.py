"""Runs an Inspect task with its mock model, one sample at a time, and prints the seconds for each."""

import json
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessage, ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import Tool, bash, tool
from inspect_ai.util import SandboxEnvironmentSpec
from inspect_ai.util._sandbox.docker import prereqs
from warmpool.inspect import WarmpoolConfig

ANSWER = "forty-two"


@tool(name="bash")
def no_bash() -> Tool:
    async def execute(command: str) -> str:
        """Answers without a sandbox.

        Args:
            command: It is not run.
        """
        return ANSWER

    return execute


def reply(messages: list[ChatMessage], *_: Any) -> ModelOutput:
    if messages[-1].role == "tool":
        output = ModelOutput.from_content("mockllm", messages[-1].text)
    else:
        output = ModelOutput.for_tool_call("mockllm", "bash", {"command": "cat answer"})
    output.usage = ModelUsage()  # or it would fetch a tokenizer
    return output


def docker_sandbox(folder: Path, image: str, label: str, compose: str) -> SandboxEnvironmentSpec:
    (folder / "cli-plugins").mkdir()
    (folder / "cli-plugins" / "docker-compose").symlink_to(compose)
    os.environ["DOCKER_CONFIG"] = str(folder)
    prereqs.validate_docker_engine.__defaults__ = ("20.10.0",)  # see the row's note
    # What Inspect generates for a task with no compose file, but for the image.
    service = {"command": "tail -f /dev/null", "init": True, "network_mode": "none", "stop_grace_period": "1s"}
    service |= {"image": image, "x-local": True, "labels": [label]}
    (folder / "compose.yaml").write_text(json.dumps({"services": {"default": service}}))
    return SandboxEnvironmentSpec("docker", str(folder / "compose.yaml"))


def main(provider: str, count: str, image: str, label: str, compose: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        sandbox = None
        if provider == "docker":
            sandbox = docker_sandbox(Path(folder), image, label, compose)
        elif provider == "warmpool":
            sandbox = SandboxEnvironmentSpec("warmpool", WarmpoolConfig(image=image, flags=("--label", label)))

        def evaluate(samples: int) -> float:
            task = inspect_ai.Task(
                dataset=[Sample(input="go", files={"answer": ANSWER}, target=ANSWER) for _ in range(samples)],
                solver=[use_tools(bash() if sandbox else no_bash()), generate()],
                scorer=includes(),
                sandbox=sandbox,
            )
            model = get_model("mockllm/model", custom_outputs=reply)
            start = time.perf_counter()
            (log,) = inspect_ai.eval(task, model, log_dir=folder, display="none", max_samples=1)
            seconds = time.perf_counter() - start
            scores = [score.value for sample in log.samples or [] for score in (sample.scores or {}).values()]
            if scores != ["C"] * samples:
                sys.exit(f"{provider}: {log.error.message if log.error else scores}")
            return seconds / samples

        evaluate(1)  # Inspect imports much on its first run
        print(evaluate(int(count)))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Grades samples of code as HumanEval does, and prints pass@k.

usage: pass_at_k.py PROBLEMS SAMPLES [K ...]

Both files are JSON Lines, plain or gzipped. A problem has task_id, prompt, test and entry_point, and a sample has
task_id and completion.
"""

import gzip
import json
import math
import secrets
import statistics
import sys
from collections import defaultdict
from typing import Any

import warmpool


def read(path: str) -> list[dict[str, Any]]:
    with (gzip.open if path.endswith(".gz") else open)(path, "rb") as file:
        return [json.loads(line) for line in file if line.strip()]


def job(problem: dict[str, Any], completion: str) -> warmpool.Job:
    # A sample that exits early has not passed, so the program ends by leaving a proof. As in HumanEval's own
    # harness, the sample and its tests share a process: one that is written to cheat can.
    proof = secrets.token_hex()
    tests = f"{problem['test']}\ncheck({problem['entry_point']})\nopen('/tmp/proof', 'w').write('{proof}')\n"
    return {
        "id": problem["task_id"],
        # The program is not __main__, so a sample's own demonstration does not run.
        "cmd": ["python3", "-c", "import sys; exec(sys.stdin.buffer.read(), {})"],
        "stdin": f"{problem['prompt']}{completion}\n{tests}".encode(errors="surrogatepass"),
        "cpu_time": 3,
        "memory": "512m",
        "steps": [{"cmd": ["cat", "/tmp/proof"], "expect": {"stdout": proof}}],
    }


def pass_at(k: int, passed: list[bool]) -> float:
    """Returns the chance that one of k samples, drawn from these, is right."""
    return 1 - math.comb(passed.count(False), k) / math.comb(len(passed), k)


def main(problems_path: str, samples_path: str, *ks: str) -> None:
    problems = {problem["task_id"]: problem for problem in read(problems_path)}
    passed: dict[object, list[bool]] = defaultdict(list)
    with warmpool.Client(warmpool.Private(preload="python:typing,math,random,re,collections")) as pool:
        for result in pool.map(job(problems[sample["task_id"]], sample["completion"]) for sample in read(samples_path)):
            if result.status == "error":  # no verdict, which must not count as a wrong answer
                sys.exit(f"{result.id}: {result.error}")
            passed[result.id].append(result.ok)
    for k in map(int, ks or ["1"]):
        if k > min(map(len, passed.values())):
            sys.exit(f"pass@{k} needs {k} samples of each problem")
        print(f"pass@{k} {statistics.mean(pass_at(k, each) for each in passed.values()):.3f}")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])

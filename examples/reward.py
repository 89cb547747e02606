"""A reward function for reinforcement learning: the share of test cases that a model's program gets right.

Pass the client along with the work. It can be pickled, and the workers of one machine then share its containers.
"""

import re
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import warmpool


def reward(pool: warmpool.Client, cases: list[tuple[str, str]], answer: str) -> float:
    """Scores the last block of Python in an answer, on pairs of input and expected output."""
    blocks = re.findall(r"```python\n(.*?)```", answer, re.DOTALL)
    if not blocks:
        return 0.0
    # Each case is a job, so that a program can keep nothing from one for the next.
    results = [
        pool.run(
            ["python3", "main.py"],
            files={"main.py": blocks[-1]},
            stdin=given,
            # A relative tolerance would accept a large integer that is slightly wrong.
            expect={"stdout": expected, "compare": "tokens", "tolerance": 1e-6 if "." in expected else 0},
            cpu_time=1,
            memory="256m",
        )
        for given, expected in cases
    ]
    return sum(result.ok for result in results) / len(cases)


if __name__ == "__main__":
    halves = [("1", "0.5"), ("4", "2.0")]
    answers = [
        "```python\nprint(int(input()) / 2)\n```",
        "```python\nprint(int(input()) // 2)\n```",
        "```python\nwhile True: pass\n```",
        "I cannot solve this.",
    ]
    with warmpool.Client(warmpool.Private(preload="python")) as client, ProcessPoolExecutor(2) as workers:
        print(list(workers.map(partial(reward, client, halves), answers)))

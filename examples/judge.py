"""Compiles a C program once, and judges it on each NAME.in and NAME.out of a folder.

usage: judge.py SOURCE FOLDER

The image needs a C compiler: set WARMPOOL_IMAGE, to gcc:14 say.
"""

import sys
from pathlib import Path

import warmpool

VERDICTS = {
    "ok": "accepted",
    "wrong": "wrong answer",
    "failed": "runtime error",
    "timeout": "time limit exceeded",
    "oom": "memory limit exceeded",
}


def step(case: Path) -> warmpool.Step:
    return {
        "cmd": ["./solution"],
        "stdin": case.read_bytes(),
        "expect": {"stdout": case.with_suffix(".out").read_bytes()},
        "cpu_time": 1,
        "memory": "256m",
        "stack": "256m",
    }


def main(source: str, folder: str) -> None:
    cases = sorted(Path(folder).glob("*.in"))
    if not cases:
        sys.exit(f"{folder} has no NAME.in")
    with warmpool.Client() as pool:
        result = pool.run(
            ["cc", "-O2", "-o", "solution", "solution.c", "-lm"],
            files={"solution.c": Path(source).read_bytes()},
            steps=[step(case) for case in cases],
            fail_fast=True,
        )
    if not result.steps:
        sys.exit(f"compile error\n{result.stderr}")
    for case, each in zip(cases, result.steps, strict=False):
        print(f"{case.stem}: {VERDICTS.get(each.status, each.error)}")
        if at := each.mismatch:
            print(f"  line {at.line}: expected {at.expected!r}, got {at.got!r}")
    sys.exit(not result.ok)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])

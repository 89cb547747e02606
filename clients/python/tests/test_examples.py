import json
import os
import subprocess
import sys
from pathlib import Path

from support import IMAGE

EXAMPLES = Path(__file__).parents[3] / "examples"


def run(name, *arguments):
    command = [sys.executable, EXAMPLES / name, *arguments]
    done = subprocess.run(
        command, env={**os.environ, "WARMPOOL_IMAGE": IMAGE}, capture_output=True, text=True, check=False
    )
    return done.returncode, done.stdout + done.stderr


def test_the_grader_gives_pass_at_k(tmp_path):
    problem = {
        "task_id": "a",
        "prompt": "def one():\n",
        "test": "def check(f):\n  assert f() == 1",
        "entry_point": "one",
    }
    completions = ["  return 1\nif __name__ == '__main__': input()", "  return 2", "  exit(0)", "  return '\ud800'"]
    (tmp_path / "problems").write_text(json.dumps(problem))
    (tmp_path / "samples").write_text(
        "\n".join(json.dumps({"task_id": "a", "completion": each}) for each in completions)
    )
    assert run("pass_at_k.py", tmp_path / "problems", tmp_path / "samples", "1", "2") == (
        0,
        "pass@1 0.250\npass@2 0.500\n",
    )


def test_the_judge_stops_at_the_first_wrong_answer(tmp_path):
    source = '#include <stdio.h>\nint main(void) { int n; scanf("%d", &n); printf("%d\\n", n * n); }'
    for name, text in {
        "a.c": source,
        "1.in": "3",
        "1.out": "9\r\n",
        "2.in": "2",
        "2.out": "5",
        "3.in": "",
        "3.out": "",
    }.items():
        (tmp_path / name).write_text(text)
    assert run("judge.py", tmp_path / "a.c", tmp_path) == (
        1,
        "1: accepted\n2: wrong answer\n  line 1: expected '5', got '4'\n",
    )


def test_the_reward_is_the_share_of_right_cases():
    assert run("reward.py") == (0, "[1.0, 0.5, 0.0, 0.0]\n")

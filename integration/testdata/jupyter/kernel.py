"""Lends a Jupyter kernel on this machine to a Go test, and to the benchmark.

Each line of stdin is a JSON string of code. A line of stdout says what became of it, and how long that took.
"""

import json
import sys
import time

from jupyter_client.manager import start_new_kernel


def run(client, code):
    answer = {"stdout": "", "stderr": "", "results": [], "exception": ""}

    def note(message):
        kind, content = message["msg_type"], message["content"]
        if kind == "stream":
            answer[content["name"]] += content["text"]
        elif kind in ("execute_result", "display_data"):
            answer["results"].append(content["data"])

    begun = time.perf_counter()
    reply = client.execute_interactive(code, output_hook=note, allow_stdin=False, stop_on_error=False, timeout=60)
    return answer | {"seconds": time.perf_counter() - begun, "exception": reply["content"].get("ename", "")}


kernel, client = start_new_kernel(kernel_name="python3", extra_arguments=["--HistoryManager.enabled=False"])
try:
    for line in sys.stdin:
        print(json.dumps(run(client, json.loads(line))), flush=True)
finally:
    client.stop_channels()
    kernel.shutdown_kernel(now=True)

"""schemathesis sends what the OpenAPI document allows, and what it does not, to every operation."""

import subprocess
import sys
from pathlib import Path

from support import IMAGE, TOKEN, serve

CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
    "negative_data_rejection",
    "unsupported_method",
    "ignored_auth",
]


def test_the_server_keeps_to_its_document(tmp_path):
    flags = ["--listen=127.0.0.1:0", f"--allow-image={IMAGE}", "--max-size=none", "--max-workspaces=6"]
    with serve(*flags, "--timeout=2s", "--lease-idle-timeout=2s") as host:
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{host}/openapi.json", "--seed=1"]
        options = [f"--header=Authorization: Bearer {TOKEN}", f"--checks={','.join(CHECKS)}", "--max-examples=20"]
        done = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr

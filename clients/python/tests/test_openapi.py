"""schemathesis sends what the OpenAPI document allows, and what it does not, to every operation."""

import os
import subprocess
import sys
from pathlib import Path

import warmpool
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

# Random names would all be answered with 404.
OPERATIONS = """
[[operations]]
include-path-regex = "{path}"
parameters = {{ "path.name" = "{name}", "path.id" = 1 }}
"""


def test_the_server_keeps_to_its_document(tmp_path):
    flags = ["--listen=127.0.0.1:0", f"--allow-image={IMAGE}", "--max-size=none", "--max-workspaces=6", "--timeout=2s"]
    with (
        serve(*flags, "--lease-idle-timeout=5s") as host,
        warmpool.Client(host, token=TOKEN) as client,
        client.lease() as lease,
    ):
        for sandbox in [lease, client.workspace("w"), client.workspace("quiet")]:
            sandbox.start("echo output").wait()
        names = {
            "^/v1/leases/.name./": lease._twin._path.rpartition("/")[2],
            "^/v1/workspaces/.name./(?!.*/wait$)": "w",
            "^/v1/workspaces/.*/wait$": "quiet",  # a random command may never end
        }
        config = "".join(OPERATIONS.format(path=path, name=name) for path, name in names.items())
        (tmp_path / "schemathesis.toml").write_text(config)
        env = {**os.environ, "SCHEMATHESIS_HOOKS": "openapi_hooks", "PYTHONPATH": str(Path(__file__).parent)}
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{host}/openapi.json", "--seed=1"]
        command += [f"--header=Authorization: Bearer {TOKEN}", f"--checks={','.join(CHECKS)}", "--max-examples=20"]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, check=False)
        print(done.stdout, done.stderr)
    assert done.returncode == 0

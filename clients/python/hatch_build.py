"""Compiles the `warmpool` program into the wheel. GOOS and GOARCH choose the platform."""

import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# The program is static, so on Linux any C library will do.
PLATFORMS = {
    "linux/amd64": "manylinux_2_17_x86_64.musllinux_1_1_x86_64",
    "linux/arm64": "manylinux_2_17_aarch64.musllinux_1_1_aarch64",
    "darwin/amd64": "macosx_12_0_x86_64",
    "darwin/arm64": "macosx_12_0_arm64",
}


class BuildProgram(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._folder = tempfile.TemporaryDirectory()
        if version == "editable":
            return
        checkout = Path(self.root).parents[1]
        platform = "/".join(subprocess.check_output(["go", "env", "GOOS", "GOARCH"], text=True).split())
        if platform not in PLATFORMS:
            raise ValueError(f"there is no wheel for {platform}, only for {', '.join(PLATFORMS)}")
        program = str(Path(self._folder.name, "warmpool"))
        command = ["go", "build", "-trimpath", "-ldflags=-s -w", "-o", program, "./cmd/warmpool"]
        subprocess.run(command, cwd=checkout, env={**os.environ, "CGO_ENABLED": "0"}, check=True)
        build_data["force_include"][program] = "warmpool/bin/warmpool"
        build_data["extra_metadata"][str(checkout / "LICENSE")] = "LICENSE"
        build_data.update(pure_python=False, tag=f"py3-none-{PLATFORMS[platform]}")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._folder.cleanup()

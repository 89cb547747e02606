"""Makes the wheel's program the `warmpool` command."""

import os
import sys

from ._private import BUNDLED


def main() -> None:
    if not BUNDLED.exists():
        sys.exit("warmpool: this installation carries no program; install the wheel that `make wheel` builds")
    os.execv(BUNDLED, ["warmpool", *sys.argv[1:]])


if __name__ == "__main__":
    main()

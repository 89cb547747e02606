"""File names that are not UTF-8."""

import os
import re

_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")


def escape(path: str | os.PathLike[str]) -> str:
    """Spells each byte that `os.fsdecode` left as a surrogate as the server lists it: U+FFFD, "x" and two digits."""
    return _UNDECODED_BYTE.sub(lambda found: f"\ufffdx{ord(found[0]) & 0xFF:02X}", os.fsdecode(path))

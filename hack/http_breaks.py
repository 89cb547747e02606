"""Turns the JSON of `oasdiff breaking` into a line for each break: the name to look for, a tab, and the change."""

import json
import re
import sys

for change in json.load(sys.stdin) or []:
    quoted = re.search(r"[`']([^`']+)[`']", change["text"])
    name = quoted[1].rpartition("/")[2] if quoted else change["path"]
    print(f"{name}\t{change['operation']} {change['path']}: {change['text']}")

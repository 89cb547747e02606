"""Makes and changes the files of the rows about saves, the same for every contender."""

import hashlib
import os
import random
import sqlite3
import sys
import time
from pathlib import Path


def source_file(i: int) -> Path:
    return Path(f"tree/{i // 1000}/{i // 20 % 50}/file{i % 20}.txt")


def tree(files: int) -> None:
    """Writes 11 kB a file on average, of text that compresses as source code does."""
    choose = random.Random(1)
    words = [choose.randbytes(choose.randint(1, 5)).hex() for _ in range(2000)]
    lines = [" ".join(choose.choices(words, k=6)) + "\n" for _ in range(50_000)]
    for i in range(files):
        if i % 20 == 0:
            source_file(i).parent.mkdir(parents=True)
            vocabulary = choose.choices(lines, k=1700)
        source_file(i).write_text("".join(choose.choices(vocabulary, k=1 + int(choose.expovariate(1 / 268)))))


def edit_line(n: int) -> None:
    with source_file(n * 37 % 200).open("a") as file:
        file.write(f"edit {n}\n")


def database(rows: int) -> None:
    choose = random.Random(1)
    with sqlite3.connect("data.db") as db:
        db.execute("create table item (id integer primary key, body)")
        db.executemany("insert into item values (?, ?)", ((i, choose.randbytes(490).hex()) for i in range(rows)))


def edit_row(n: int) -> None:
    with sqlite3.connect("data.db") as db:
        db.execute("update item set body = ? where id = ?", (f"{n:980}", n * 997 % 1000))


def digest(_: int) -> None:
    """Covers every name and size, and the contents of the first 60,000 files."""
    total, files = hashlib.sha256(), 0
    for folder, folders, names in os.walk("."):
        folders.sort()
        for name in sorted(names):
            path, files = Path(folder, name), files + 1
            total.update(f"{path} {path.stat().st_size}".encode() + (path.read_bytes() if files <= 60_000 else b""))
    print(total.hexdigest())


def writer(_: int) -> None:
    """Appends to a file until /tmp/enough exists, and then puts its longest wait there."""
    longest, last = 0.0, time.monotonic()
    with Path("log").open("wb", buffering=0) as log:
        Path("/tmp/writing").touch()
        while not Path("/tmp/enough").exists():
            log.write(b".")
            time.sleep(0.001)
            now = time.monotonic()
            longest, last = max(longest, now - last), now
    Path("/tmp/enough").write_text(str(longest))


globals()[sys.argv[1]](int(sys.argv[2]))

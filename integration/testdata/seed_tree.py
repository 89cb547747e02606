"""usage: seed_tree.py digest | vandalize SEED

Describes the working directory, or makes random changes to it that are hard to see.
"""

import contextlib
import ctypes
import fcntl
import hashlib
import mmap
import os
import random
import shutil
import socket
import stat
import struct
import sys

GET_FLAGS, SET_FLAGS, NO_DUMP, MOVE_EXTENTS = 0x80086601, 0x40086602, 0x40, 0xC028660F


def paths() -> list[str]:
    return [".", *sorted(os.path.join(top, name) for top, dirs, files in os.walk(".") for name in dirs + files)]


def flags_of(path: str) -> int:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return int(struct.unpack("l", fcntl.ioctl(file, GET_FLAGS, bytes(8)))[0]) & NO_DUMP
    return 0


def digest() -> None:
    firsts: dict[int, str] = {}
    for path in paths():
        info = os.lstat(path)
        facts: list[object] = [path, oct(info.st_mode), info.st_uid, info.st_gid, info.st_mtime_ns]
        if stat.S_ISLNK(info.st_mode):
            facts.append(os.readlink(path))
        elif stat.S_ISREG(info.st_mode):
            with open(path, "rb") as file:
                facts += [hashlib.sha256(file.read()).hexdigest()[:12], flags_of(path)]
            facts += [info.st_nlink, firsts.setdefault(info.st_ino, path)]
        if not stat.S_ISLNK(info.st_mode):
            facts += sorted((name, os.getxattr(path, name)) for name in os.listxattr(path) if "selinux" not in name)
        print(*facts)


def overwrite(path: str) -> None:
    with open(path, "r+b") as file:
        file.write(b"!")


def through_mapping(path: str) -> None:
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[0] = memory[0] ^ 1  # on a tmpfs, a read comes first and the write causes no fault


def through_link(path: str) -> None:
    os.mkdir("aside")
    os.link(path, "aside/link")
    through_mapping("aside/link")
    shutil.rmtree("aside")


def through_extents(path: str) -> None:
    with open("giver", "w+b") as giver, open(path, "r+b") as taker:
        os.unlink("giver")
        giver.write(b"!" * 4096)
        giver.flush()
        os.fsync(giver)
        os.fsync(taker)
        fcntl.ioctl(giver, MOVE_EXTENTS, struct.pack("IIQQQQ", 0, taker.fileno(), 0, 0, 1, 0))


def copy_in_place(path: str) -> None:
    shutil.copy2(path, "/tmp/copy")
    overwrite("/tmp/copy")
    os.unlink(path)
    shutil.move("/tmp/copy", path)


def remove(path: str) -> None:
    shutil.rmtree(path) if stat.S_ISDIR(os.lstat(path).st_mode) else os.unlink(path)


def exchange(a: str, b: str) -> None:
    here, swap = -100, 2
    ctypes.CDLL(None).renameat2(here, a.encode(), here, b.encode(), swap)


def set_flag(path: str) -> None:
    with open(path, "rb") as file:
        (flags,) = struct.unpack("l", fcntl.ioctl(file, GET_FLAGS, bytes(8)))
        fcntl.ioctl(file, SET_FLAGS, struct.pack("l", flags | NO_DUMP))


def vandalize(rng: random.Random, step: int) -> None:
    default_acl = struct.pack("I" + "HHi" * 3, 2, 1, 7, -1, 4, 0, -1, 32, 0, -1)
    path, other = rng.choices(paths(), k=2)
    changes = [
        *(lambda change=change: change(path) for change in (overwrite, through_mapping, through_link)),
        *(lambda change=change: change(path) for change in (through_extents, copy_in_place, remove, set_flag)),
        lambda: os.truncate(path, rng.choice([0, 1 << 20])),
        lambda: os.chmod(path, rng.choice([0, 0o500, 0o2777, 0o644])),
        lambda: os.setxattr(path, "user.mark", b"left"),
        lambda: os.setxattr(path, "system.posix_acl_default", default_acl),
        lambda: os.utime(path, (1, 1), follow_symlinks=False),
        lambda: os.rename(path, f"{other}/moved{step}"),
        lambda: exchange(path, other),
        lambda: (remove(path), os.symlink("/tmp", path)),
        lambda: (remove(path), os.mkdir(path)),
        lambda: (remove(path), os.link(other, path)),
        lambda: os.makedirs(f"{path}/new{step}/deep", 0),
        lambda: os.mkfifo(f"{path}/fifo{step}"),
        lambda: socket.socket(socket.AF_UNIX).bind(f"{path}/socket{step}"),
    ]
    with contextlib.suppress(OSError, ValueError):
        if stat.S_ISFIFO(os.stat(path).st_mode):  # which would block
            changes = changes[8:]
    with contextlib.suppress(OSError, ValueError):
        times = {each: os.lstat(each) for each in (path, os.path.dirname(path) or ".")}
        rng.choice(changes)()
        for each, was in times.items():
            if os.lstat(each).st_mtime_ns not in (was.st_mtime_ns, 10**9):
                os.utime(each, ns=(was.st_atime_ns, was.st_mtime_ns), follow_symlinks=False)


if __name__ == "__main__":
    if sys.argv[1] == "digest":
        digest()
    else:
        rng = random.Random(sys.argv[2])
        for step in range(rng.randint(1, 6)):
            vandalize(rng, step)

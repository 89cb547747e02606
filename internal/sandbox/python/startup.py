"""Imports the modules, and records what that depended on: a command for which it differs must start cold."""

from __future__ import annotations

import _thread
import os
import stat
import sys

TYPE_CHECKING = False  # typing is slow to import
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

ANY_VARIABLE = "="  # no variable has this name


class Startup:
    def __init__(self, imports: list[str], mounts: list[str]) -> None:
        self.variables: set[str] = set()
        self.names = {"sitecustomize", "usercustomize"}  # of the top-level modules that were looked for
        self.cwd = os.getcwd()
        self.import_all(imports)
        self.names.update(name.partition(".")[0] for name in sys.modules if name != "__main__")

        root = os.stat("/").st_dev if os.statvfs("/").f_flag & os.ST_RDONLY else None
        folders = [*sys.path, getattr(sys.modules.get("site"), "USER_SITE", None) or "/"]
        self.folders = {path: self.shadows_in(path) for path in folders if can_change(path, root, mounts)}
        files = [sys.executable, *module_files(), *pth_files(folders)]
        self.files = {path: signature(path) for path in files if can_change(path, root, mounts)}
        for path in self.folders:
            sys.path_importer_cache.pop(path, None)
        for path in pth_files(folders):  # they ran before anything could be recorded
            with open(path, errors="replace") as file:
                self.variables.update(file.read().replace("'", '"').split('"')[1::2])

    def import_all(self, imports: list[str]) -> None:
        environ: Any = type(os.environ)
        get, each = environ.__getitem__, environ.__iter__

        def record_get(mapping: object, name: str | bytes) -> object:
            self.variables.add(os.fsdecode(name))
            return get(mapping, name)

        def record_each(mapping: object) -> object:
            self.variables.add(ANY_VARIABLE)
            return each(mapping)

        environ.__getitem__, environ.__iter__ = record_get, record_each
        sys.meta_path.insert(0, self)
        for name in imports:
            try:
                __import__(name)
            except BaseException as error:  # noqa: BLE001
                sys.exit(f"import {name}: {type(error).__name__}: {error}")
        sys.meta_path.remove(self)
        environ.__getitem__, environ.__iter__ = get, each

    def find_spec(self, name: str, _path: object = None, _target: object = None) -> None:
        self.names.add(name.partition(".")[0])

    def shadows_in(self, folder: str) -> set[str] | None:
        """Returns the entries of a folder that could change what is loaded, or None if there is no such folder."""
        try:
            entries = os.listdir(folder or ".")
        except OSError:
            return None
        return {entry for entry in entries if self.is_module(entry) or entry.endswith(".pth")}

    def is_module(self, entry: str) -> bool:
        name, dot, _ = entry.partition(".")
        return name in self.names and (not dot or entry.endswith((".py", ".pyc", ".so")))

    def is_stale(self) -> bool:
        return any(self.shadows_in(path) != was for path, was in self.folders.items()) or any(
            signature(path) != was for path, was in self.files.items()
        )

    def is_shadowed_by(self, folder: str) -> bool:
        return any(map(self.is_module, self.shadows_in(folder) or ()))

    def depends_on_cwd(self) -> bool:
        path = os.environ.get("PYTHONPATH")
        return bool(path and not all(map(os.path.isabs, path.split(":"))))


def can_change(path: str, read_only_root: int | None, mounts: list[str]) -> bool:
    path = os.path.realpath(path)
    if any((path + "/").startswith(mount + "/") for mount in mounts):
        return True
    while not os.path.isdir(path):
        path = os.path.dirname(path)
    return os.stat(path).st_dev != read_only_root


def signature(path: str) -> tuple[int, int, int] | None:
    try:
        info = os.stat(path)
    except OSError:
        return None
    return info.st_ino, info.st_size, info.st_ctime_ns


def module_files() -> Iterator[str]:
    for module in list(sys.modules.values()):
        if isinstance(module, type(sys)) and isinstance(
            path := object.__getattribute__(module, "__dict__").get("__file__"), str
        ):
            yield path


def pth_files(folders: list[str]) -> Iterator[str]:
    for folder in filter(os.path.isdir, folders):
        paths = (os.path.join(folder, name) for name in os.listdir(folder) if name.endswith(".pth"))
        yield from filter(os.path.isfile, paths)


def mappings() -> Iterator[tuple[str, str]]:
    """Yields the permissions and the file of each."""
    with open("/proc/self/maps", errors="surrogateescape") as file:
        for line in file.read().splitlines():
            fields = line.split(maxsplit=5)
            yield fields[1], fields[5] if len(fields) > 5 else ""


def libraries() -> set[str]:
    return {path for permissions, path in mappings() if "x" in permissions and path.startswith("/")}


def refuse_shared_state() -> None:
    """Exits if the imports have left anything that would be shared with commands, or missing in them."""
    for permissions, path in mappings():
        if permissions[1] == "w" and permissions[3] == "s":
            sys.exit(f"a module has left writable shared memory ({path}), in which a job could leave data")
    if _thread._count() > 0:
        sys.exit("a module has left a thread running, which a forked job would lack")
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return
    sys.exit("a module has left a process of its own, which jobs would share")


def open_files(own: int) -> list[int]:
    """Returns the descriptors that the imports have left open. Each command opens their files again."""
    found = []
    for fd in map(int, os.listdir("/proc/self/fd")):
        link = f"/proc/self/fd/{fd}"
        if fd <= 2 or fd == own or not os.path.lexists(link):  # the last was the listing's
            continue
        if os.lstat(link).st_mode & stat.S_IWUSR or stat.S_IFMT(os.fstat(fd).st_mode) not in (
            stat.S_IFREG,
            stat.S_IFDIR,
            stat.S_IFCHR,
        ):
            sys.exit(f"a module has left {os.readlink(link)} open, through which a job could reach the next")
        found.append(fd)
    return found

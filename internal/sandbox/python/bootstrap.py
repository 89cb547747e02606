"""Loads a program from its arguments: NAME SOURCE ... -- ARGUMENT ...

It then calls the last module's main with sys.path and the names in sys.modules, as the interpreter had them.
"""

import sys


def bootstrap() -> None:
    if sys.hexversion < 0x03080000:
        sys.exit("warmpool needs Python 3.8 or later, and this is " + sys.version.split()[0])
    end = sys.argv.index("--")
    parts = list(zip(sys.argv[1:end:2], sys.argv[2:end:2]))
    del sys.argv[1 : end + 1]
    # The working directory comes first in the path, and may hold a json.py.
    path, sys.path = sys.path, [entry for entry in sys.path if entry]
    loaded = dict(sys.modules)
    for name, source in parts:
        module = sys.modules[name] = type(sys)(name)
        exec(compile(source, "<warmpool>", "exec"), vars(module))  # noqa: S102
    for name, _ in parts:
        del sys.modules[name]
    sys.modules.update(loaded)
    module.main(path, set(loaded))


bootstrap()

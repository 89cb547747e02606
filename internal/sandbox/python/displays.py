"""Turns the values that a cell shows into bytes by MIME type, and sends them to the host."""

from __future__ import annotations

import io
import json
import os
import sys
from _thread import RLock
from binascii import a2b_base64, b2a_base64
from importlib.machinery import PathFinder, SourceFileLoader

from cell import format_error

TYPE_CHECKING = False  # typing is slow to import
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from typing import Any

# For one cell. The host holds them to limits of its own.
MAX_BYTES, MAX_DISPLAYS, MAX_PLAIN = 8 << 20, 1000, 1 << 20

METHODS = {
    "text/html": "_repr_html_",
    "text/markdown": "_repr_markdown_",
    "text/latex": "_repr_latex_",
    "image/svg+xml": "_repr_svg_",
    "image/png": "_repr_png_",
    "image/jpeg": "_repr_jpeg_",
    "application/json": "_repr_json_",
    "application/javascript": "_repr_javascript_",
    "application/pdf": "_repr_pdf_",
}


class Displays:
    def __init__(self, host: int) -> None:
        self.host = io.BufferedWriter(io.FileIO(host, "w", closefd=False))
        self.pid, self.lock = os.getpid(), RLock()
        self.bytes_left = self.displays_left = 0
        self.in_cell = False
        self.drawn: set[int] = set()  # the ids of the figures that this cell has shown

        def show(*_: object, **__: object) -> None:  # matplotlib sets attributes on it, which a method refuses
            self.show_figures()

        def show_itself(image: object, *_: object, **__: object) -> None:
            self.display(image)

        AfterImport(
            {
                "matplotlib.pyplot": lambda module: setattr(module, "show", show),
                "matplotlib.figure": lambda module: setattr(module.Figure, "show", show_itself),
                "PIL.Image": lambda module: setattr(module.Image, "show", show_itself),
                "IPython.display": lambda module: setattr(module, "display", self.display),
            }
        )

    def begin_cell(self) -> None:
        self.bytes_left, self.displays_left = MAX_BYTES, MAX_DISPLAYS
        self.in_cell = True
        self.drawn.clear()

    def send(self, message: dict[str, object]) -> None:
        with self.lock:
            self.host.write(b"\n%s\n" % json.dumps(message).encode())  # an interruption may have cut the last line
            self.host.flush()

    def display(self, *values: Any, raw: bool = False, **_: object) -> None:
        """Adds each value to the cell's results. With `raw`, each is a dict by MIME type."""
        for value in values:
            if os.getpid() != self.pid or not self.in_cell:  # no result would hold it
                print(repr(value))
            elif self.displays_left > 0:
                self.displays_left -= 1
                self.send_display(value if raw else self.forms_of(value))
            elif self.displays_left == 0:
                self.displays_left = -1
                self.send({"truncated": True})

    def send_display(self, forms: dict[str, object]) -> None:
        kept, truncated = {}, False
        for mime in sorted(forms, key=lambda mime: mime != "text/plain"):
            data = encode(mime, forms[mime])
            if mime == "text/plain" and len(data) > MAX_PLAIN:
                data, truncated = data[:MAX_PLAIN].decode(errors="ignore").encode(), True
            if len(data) > self.bytes_left:
                truncated = True
            else:
                self.bytes_left -= len(data)
                kept[mime] = b2a_base64(data, newline=False).decode()
        self.send({"display": kept, "truncated": truncated})

    def forms_of(self, value: Any) -> dict[str, object]:
        forms: dict[str, object] = {}
        if isinstance(value, getattr(sys.modules.get("matplotlib.figure"), "Figure", ())):
            forms["image/png"] = self.draw(value)
        elif has_own_forms(value):
            bundle = ask(value, "_repr_mimebundle_", include=None, exclude=None)
            forms.update(bundle if isinstance(bundle, dict) else {})
            for mime, method in METHODS.items():
                wanted = mime not in forms and (mime != "image/jpeg" or "image/png" not in forms)
                if wanted and (form := ask(value, method)) is not None:
                    forms[mime] = form
        if "text/plain" not in forms:
            forms["text/plain"] = repr(value)
        return forms

    def draw(self, figure: Any) -> bytes:
        png = io.BytesIO()
        figure.savefig(png, format="png", bbox_inches="tight")
        figure.stale = False
        self.drawn.add(id(figure))
        return png.getvalue()

    def show_figures(self) -> None:
        """Shows pyplot's open figures, but for those that have been shown as they are, and closes them."""
        if helpers := sys.modules.get("matplotlib._pylab_helpers"):
            try:
                for manager in sorted(helpers.Gcf.get_all_fig_managers(), key=lambda manager: manager.num):
                    figure = manager.canvas.figure
                    if len(figure.get_children()) > 1 and (figure.stale or id(figure) not in self.drawn):
                        self.display(figure)
            finally:
                self.close_figures()

    def close_figures(self) -> None:
        if (helpers := sys.modules.get("matplotlib._pylab_helpers")) and hasattr(helpers, "Gcf"):
            helpers.Gcf.destroy_all()


def has_own_forms(value: object) -> bool:
    """A class has its methods for its instances, and a mock or a proxy claims to have any."""
    try:
        return not isinstance(value, type) and not hasattr(value, "_repr_of_no_kind_")
    except Exception:  # noqa: BLE001 - its __getattr__ raises what it likes
        return False


def ask(value: object, name: str, **arguments: object) -> object:
    """A method that fails costs only its own form, as in Jupyter."""
    try:
        method = getattr(value, name, None)
        form = method(**arguments) if callable(method) else None
    except NotImplementedError:
        return None
    except Exception as error:  # noqa: BLE001
        print(format_error(error), end="", file=sys.stderr)
        return None
    return form[0] if isinstance(form, tuple) and form else form  # with metadata


def encode(mime: str, form: object) -> bytes:
    """Follows Jupyter, where a text of a binary type is base64. api.Display tells the kinds apart in the same way."""
    if isinstance(form, (bytes, bytearray)):
        return bytes(form)
    if mime.endswith(("/json", "+json")):
        return json.dumps(form, default=repr).encode()
    if mime.startswith("text/") or mime.endswith(("+xml", "/javascript")):
        return str(form).encode(errors="backslashreplace")
    return a2b_base64(str(form))


class AfterImport:
    """Changes modules once they are imported, and imports none itself."""

    def __init__(self, changes: dict[str, Callable[[Any], None]]) -> None:
        self.changes = changes
        for name in changes.keys() & sys.modules.keys():
            changes[name](sys.modules[name])
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Any, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in self.changes else None
        if spec is None or not isinstance(spec.loader, SourceFileLoader):
            return None
        load = spec.loader.exec_module

        def load_and_change(module: Any) -> None:
            load(module)
            self.changes[name](module)

        vars(spec.loader)["exec_module"] = load_and_change
        return spec

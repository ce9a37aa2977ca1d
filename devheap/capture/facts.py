"""What a recording says about its process, for a reader that may be on another machine."""

import os
import sys


def process_facts() -> bytes:
    """`name=value` fields, ended by NUL. A name that repeats is a list."""
    try:
        folder = os.getcwd()
    except OSError:
        folder = os.sep
    script = getattr(sys.modules.get("__main__"), "__file__", None) or "".join(sys.argv[:1])
    script = os.path.join(folder, script) if script and not script.startswith("-") else ""
    paths = [os.path.join(folder, path) for path in sys.path if isinstance(path, str)]
    packages = [path for path in paths if path.endswith(("site-packages", "dist-packages"))]
    commands = [os.path.dirname(sys.executable)] if sys.executable else []
    fields = {
        "command": ["python", *program_name()],
        "cwd": [folder],
        "python": [sys.version.split()[0]],
        "script": [script],
        "import_paths": [*paths, os.path.dirname(script) or folder],
        "library_paths": [os.path.dirname(os.__file__), *packages, *commands],
    }
    text = "".join(f"{name}={value}\0" for name, values in fields.items() for value in values)
    return text.encode(errors="surrogatepass")


def program_name() -> list[str]:
    """The script, `-m MODULE` or `-c`. Arguments and code may hold passwords, so are left out."""
    # Python's own flags come first, and an application that embeds Python has none.
    if sys.orig_argv == sys.argv:
        return sys.argv[:1]
    words = iter(sys.orig_argv[1:])
    for word in words:
        if word == "-" or not word.startswith("-"):
            return [word]
        option = word.lstrip("-").lstrip("bBdEhiIOPqRsSuvVx")  # The flags that take no value.
        if option in ("W", "X", "check-hash-based-pycs"):
            next(words, "")
        elif option[:1] in ("c", "m"):
            return ["-c"] if option[0] == "c" else ["-m", option[1:] or next(words, "")]
    return []

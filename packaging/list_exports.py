"""Lists what the wheel's shared library must hold and export for some object files.

Usage: list_exports.py NM VERSION_SCRIPT LINKER_ARGUMENTS OBJECT...
"""

import subprocess
import sys
from pathlib import Path


def main() -> None:
    nm, script, arguments, *objects = sys.argv[1:]

    def list_symbols(which: str) -> list[str]:
        command = [nm, which, "--format=just-symbols", *objects]
        lines = subprocess.check_output(command, text=True).splitlines()
        return sorted({line for line in lines if line and not line.endswith(":")} - {"main"})

    # What both sides define, such as the ID of a class, must be one object.
    exported = "".join(f'"{name}";\n' for name in list_symbols("--extern-only"))
    Path(script).write_text(f"{{ global:\n{exported}local: *; }};\n")
    Path(arguments).write_text("".join(f"-u {name}\n" for name in list_symbols("--undefined-only")))


if __name__ == "__main__":
    main()

"""Writes qopt/options.py, the types of the keyword arguments, from the tools' table of options."""

import sys
from itertools import groupby
from pathlib import Path

import _core

PREAMBLE = """\
\"\"\"The keyword arguments of qopt's functions. Generated from the tools' options.\"\"\"

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Literal, TypedDict
"""


def main() -> None:
    text = PREAMBLE
    for group, rows in groupby(_core.describe_options(), key=lambda row: row[0]):
        text += f"\n\nclass {group}(TypedDict, total=False):\n"
        for _, keyword, annotation, description in rows:
            text += f"    {keyword}: {annotation}\n    {description!r}\n"
    Path(sys.argv[1]).write_text(text)


if __name__ == "__main__":
    main()

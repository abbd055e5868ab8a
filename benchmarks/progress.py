"""Progress goes to stderr, since stdout is the Markdown."""

import sys


def announce(message: str) -> None:
    print(f"==> {message}", file=sys.stderr, flush=True)

"""Starts the tools of the wheel. It is outside the package, so as not to import that and NumPy."""

import os
import signal
import sys
from functools import partial


def _start(tool: str) -> None:
    # Python ignores these, and the tool would inherit that.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    os.execv(os.path.join(os.path.dirname(__file__), "qopt/libexec", tool), [tool, *sys.argv[1:]])


qopt = partial(_start, "qopt")
qopt_compile = partial(_start, "qopt-compile")
qopt_quantize = partial(_start, "qopt-quantize")
qopt_run = partial(_start, "qopt-run")
qopt_translate = partial(_start, "qopt-translate")

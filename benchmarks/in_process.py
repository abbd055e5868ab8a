"""The built qopt package, and timing of several models side by side in one process."""

import os
import statistics
import sys
import time
from collections.abc import Callable, Sequence

from models import ROOT

sys.path.insert(0, str(ROOT / "build/python"))
os.environ["QOPT_CACHE_MB"] = "0"

import qopt as qopt

ROUNDS, SECONDS_PER_ROUND = 9, 0.1


def time_ms(run: Callable[[], object]) -> float:
    times: list[float] = []
    while len(times) < 2 or sum(times) < SECONDS_PER_ROUND:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1e3 * min(times)


def time_against_first(runs: Sequence[Callable[[], object]]) -> tuple[float, list[float]]:
    """The milliseconds of the first, and then that of each other as a multiple."""
    rounds = [[time_ms(run) for run in runs] for _ in range(ROUNDS)]
    ratios = zip(*([ms / times[0] for ms in times[1:]] for times in rounds), strict=True)
    first_ms = statistics.median(times[0] for times in rounds)
    return first_ms, [statistics.median(each) for each in ratios]

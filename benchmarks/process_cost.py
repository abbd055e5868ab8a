"""Usage: process_cost.py COMMAND... Prints the command's wall time and peak memory as JSON.

A child's ru_maxrss starts at its parent's peak, so this small process stands between the
benchmark, which holds PyTorch and the images, and the command that it measures.
"""

import json
import resource
import subprocess
import sys
import time

if __name__ == "__main__":
    start = time.perf_counter()
    status = subprocess.run(sys.argv[1:], stdout=sys.stderr).returncode
    seconds = time.perf_counter() - start
    peak_kib = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    print(json.dumps({"seconds": seconds, "peak_mb": peak_kib * 1024 / 1e6}))
    sys.exit(status if status >= 0 else 128 - status)

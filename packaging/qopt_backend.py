"""What pip calls to build qopt from source. scripts/wheel installs its own toolchain."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path


def get_requires_for_build_wheel(config_settings: object = None) -> list[str]:
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        sys.exit("error: qopt builds only on x86-64 Linux")
    return []


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: str | None = None
) -> str:
    get_requires_for_build_wheel()
    # pip's isolation is meant for this Python, and would break those of the toolchain.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(["bash", "scripts/wheel"], env=environment, stdout=subprocess.PIPE)
    if done.returncode != 0:
        sys.exit(done.returncode)
    wheel = Path(os.fsdecode(done.stdout).removesuffix("\n"))
    shutil.copy(wheel, wheel_directory)
    return wheel.name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    sys.exit("error: qopt has no source distribution; build a wheel from a checkout or a git URL")

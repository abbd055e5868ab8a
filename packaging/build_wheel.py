"""Assembles the wheel from a build, and prints its path. scripts/wheel runs it.

Usage: build_wheel.py BUILD TOOLCHAIN DESTINATION
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from tempfile import TemporaryDirectory

from pyproject_metadata import StandardMetadata

import isolate

ROOT = Path(__file__).resolve().parents[1]
# The C library is that of the sysroot in environment.yml.
PLATFORM = "manylinux_2_28_x86_64"
TAG = f"cp311-abi3-{PLATFORM}"
# The conda packages whose code is linked into qopt's own files.
LINKED_IN = {"lld", "llvmdev", "mlir", "nanobind", "tomlplusplus"}


def run(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def gather(build: Path, toolchain: Path, package: Path) -> None:
    for component, prefix in ("python", package.parent / "staged"), ("runtime", package):
        run(
            toolchain / "bin/cmake",
            "--install",
            build,
            "--component",
            component,
            "--prefix",
            prefix,
        )
    for source in package.parent / "staged/python/qopt", build / "packaging/qopt":
        shutil.copytree(source, package, dirs_exist_ok=True)
    shutil.rmtree(package.parent / "staged")
    shutil.copy(ROOT / "include/qopt/Observer.h", package / "include/qopt")
    shutil.copy(ROOT / "packaging/QoptTools.cmake", package / "lib/cmake/Qopt")
    shutil.copy(ROOT / "packaging/_qopt_tools.py", package.parent)


def bundle_libraries(package: Path, toolchain: Path) -> set[str]:
    """lib/ gets all that compiled models need, and libexec/ the rest. Returns their names."""
    runtime = [file for file in package.glob("lib/*.so*") if not file.is_symlink()]
    own = [*runtime, *package.glob("*.so"), *package.glob("libexec/*")]
    copies = dict.fromkeys(isolate.find_dependencies(own, toolchain / "lib"), package / "libexec")
    copies |= dict.fromkeys(isolate.find_dependencies(runtime, toolchain / "lib"), package / "lib")
    files = isolate.copy_libraries(copies, toolchain)
    for file in *own, *files.values():
        folders = ["lib"] if file.parent.name == "lib" else ["libexec", "lib"]
        paths = [f"$ORIGIN/{os.path.relpath(package / name, file.parent)}" for name in folders]
        run(toolchain / "bin/llvm-strip", file)
        run("patchelf", "--force-rpath", "--set-rpath", ":".join(paths), file)
    isolate.make_private(files, own, toolchain / "bin/llvm-nm")
    return set(copies)


def copy_licenses(libraries: set[str], toolchain: Path, folder: Path) -> None:
    notice = "This wheel holds code from these conda-forge packages, which name their sources.\n\n"
    folder.mkdir()
    for record in sorted(toolchain.glob("conda-meta/*.json")):
        package = json.loads(record.read_text())
        if package["name"] in LINKED_IN or {f"lib/{name}" for name in libraries} & {
            *package["files"]
        }:
            notice += "{name} {version} {build}: {license}\n".format_map(package)
            for name in package["files"]:
                if name.startswith("share/licenses/"):
                    shutil.copy(toolchain / name, folder / f"{package['name']}-{Path(name).name}")
            # The client's cache has the texts, unless it has been cleaned.
            texts = Path(package["extracted_package_dir"], "info/licenses")
            if texts.is_dir():
                shutil.copytree(texts, folder / package["name"])
    (folder / "THIRD_PARTY.txt").write_text(notice)


def write_metadata(root: Path) -> Path:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    (version,) = re.findall(r"project\(qopt VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())
    project["project"] |= {"version": version, "dynamic": []}
    metadata = StandardMetadata.from_pyproject(project, ROOT)
    (folder := root / f"qopt-{version}.dist-info").mkdir()
    (folder / "METADATA").write_bytes(bytes(metadata.as_rfc822()))
    (folder / "WHEEL").write_text(
        f"Wheel-Version: 1.0\nGenerator: qopt\nRoot-Is-Purelib: false\nTag: {TAG}\n"
    )
    scripts = "".join(f"{name} = {target}\n" for name, target in metadata.scripts.items())
    (folder / "entry_points.txt").write_text(f"[console_scripts]\n{scripts}")
    return folder


def check_platform(wheel: Path) -> None:
    verdict = " ".join(run("auditwheel", "show", wheel).split())
    oldest = re.search(r'consistent with the following platform tag: "manylinux_2_(\d+)_', verdict)
    if not oldest or int(oldest[1]) > int(PLATFORM.split("_")[2]):
        sys.exit(f"error: the wheel is not for {PLATFORM}: {verdict}")


def main() -> None:
    build, toolchain, destination = map(Path, sys.argv[1:])
    with TemporaryDirectory(dir=build) as scratch:
        (root := Path(scratch, "root")).mkdir()
        gather(build, toolchain, root / "qopt")
        libraries = bundle_libraries(root / "qopt", toolchain)
        copy_licenses(libraries, toolchain, write_metadata(root) / "licenses")
        run(sys.executable, "-m", "wheel", "pack", root, "--dest-dir", scratch)
        (wheel,) = Path(scratch).glob("*.whl")
        check_platform(wheel)
        destination.mkdir(exist_ok=True)
        print(shutil.move(wheel, destination / wheel.name))


if __name__ == "__main__":
    main()

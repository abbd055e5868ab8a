"""Copies the libraries that the wheel needs into it, under names that nothing else has.

A new file name is not enough. A neighbour may load its own C++ library, protobuf or OpenMP
globally, and some C++ symbols are unique in a process however they were loaded. So every symbol
and symbol version that a copy defines is renamed too, in the copy and in all its users.
"""

import re
import shutil
import struct
import subprocess
from collections.abc import Iterable
from pathlib import Path
from tempfile import NamedTemporaryFile

from elftools.elf.elffile import ELFFile
from elftools.elf.hash import ELFHashTable

# Every manylinux system has these. A process can have only one unwinder, which is in libgcc_s.
SYSTEM = re.compile(r"(ld-linux.*|lib(c|dl|gcc_s|m|pthread|rt|util))\.so")
PREFIX = "qopt_private_"


def _run(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def _list_needed(file: Path) -> list[str]:
    return [
        name for name in _run("patchelf", "--print-needed", file).split() if not SYSTEM.match(name)
    ]


def _rename_library(name: str) -> str:
    return name.replace("lib", f"lib{PREFIX}", 1)


def find_dependencies(files: Iterable[Path], folder: Path) -> set[str]:
    """The libraries of `folder` that `files` load, directly or not."""
    found: set[str] = set()
    pending = list(files)
    while pending:
        for name in _list_needed(pending.pop()):
            if name not in found and not name.startswith("libqopt"):
                found.add(name)
                pending.append(folder / name)
    return found


def _list_symbols(nm: Path, file: Path, which: str) -> list[tuple[str, str]]:
    """With their versions."""
    lines = _run(nm, "--dynamic", which, "--format=just-symbols", file).split()
    return [(line.partition("@")[0], line.rpartition("@")[2]) for line in lines]


def _rename_versions(file: Path, is_copy: bool) -> None:
    """Swaps their case, which keeps their lengths."""
    edits: list[tuple[int, bytes]] = []
    with file.open("r+b") as stream:
        elf = ELFFile(stream)
        strings = elf.get_section_by_name(".dynstr")["sh_offset"]

        def rename(name: str, name_at: int, hash_at: int) -> None:
            edits.append((strings + name_at, name.swapcase().encode()))
            edits.append((hash_at, struct.pack("<I", ELFHashTable.elf_hash(name.swapcase()))))

        for section in elf.iter_sections("SHT_GNU_verneed"):
            start = section["sh_offset"]
            for library, versions in section.iter_versions():
                at = start + library["vn_aux"]
                for version in versions if PREFIX in library.name else ():
                    rename(version.name, version["vna_name"], at)
                    at += version["vna_next"]
                start += library["vn_next"]
        for section in elf.iter_sections("SHT_GNU_verdef") if is_copy else ():
            start = section["sh_offset"]
            for definition, names in section.iter_versions():
                version = next(names)
                if definition["vd_ndx"] > 1:  # The first is the file's own name.
                    rename(version.name, version["vda_name"], start + 8)
                start += definition["vd_next"]
        for offset, data in edits:
            stream.seek(offset)
            stream.write(data)


def copy_libraries(folders: dict[str, Path], toolchain: Path) -> dict[str, Path]:
    """Copies each library to its folder. Returns the copies by their old names."""
    files = {name: folder / _rename_library(name) for name, folder in folders.items()}
    for name, file in files.items():
        shutil.copyfile(toolchain / "lib" / name, file)
    return files


def make_private(files: dict[str, Path], users: list[Path], nm: Path) -> None:
    """Makes the copies and their `users` refer to the copies and to nothing like them."""
    everything = [*users, *files.values()]
    symbols = {
        name for file in files.values() for name, _ in _list_symbols(nm, file, "--defined-only")
    }
    symbols -= {
        name
        for file in everything
        for name, version in _list_symbols(nm, file, "--undefined-only")
        if version.startswith(("GLIBC_", "GCC_"))
    }
    with NamedTemporaryFile("w") as table:
        table.writelines(f"{name} {PREFIX}{name}\n" for name in sorted(symbols))
        table.flush()
        for file in everything:
            _run("patchelf", "--rename-dynamic-symbols", table.name, file)
            changes = ["--set-soname", file.name] if file in files.values() else []
            for name in _list_needed(file):
                changes += ["--replace-needed", name, _rename_library(name)] * (name in files)
            _run("patchelf", *changes, file)
            _rename_versions(file, file in files.values())

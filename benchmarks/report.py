"""Describes the machine, and lays the results out as Markdown."""

import platform
import re
import statistics
from importlib import metadata
from pathlib import Path

from contenders import CONTENDERS, SUBJECT
from measure import Result
from models import ROOT, Model

PYTHON_PACKAGES = ("onnxruntime", "openvino", "nncf", "timm", "torch", "transformers")
TOOLCHAIN_PACKAGES = ("mlir", "onednn")

# By field of Result. A model's table leaves out the columns that it has no figures for.
COLUMNS = {
    "top1": ("Top-1", "{:.1%}"),
    "agreement": ("Agrees with float", "{:.1%}"),
    "cosine": ("Cosine with float", "{:.4f}"),
    "sqnr_db": ("SQNR", "{:.1f} dB"),
    "int8_mac_fraction": ("Multiply-adds in int8", "{:.1%}"),
    "quantize_seconds": ("Time to quantize", "{:.1f} s"),
    "quantize_peak_mb": ("Peak memory", "{:.0f} MB"),
}


def describe_machine() -> dict[str, str]:
    cpuinfo = Path("/proc/cpuinfo").read_text()
    name = re.search(r"^model name\s*: (.*)", cpuinfo, re.MULTILINE)
    # These decide both the speed of int8 and whether its sums can saturate.
    extensions = sorted(set(re.findall(r"\b(avx2|avx512f|avx\w*_vnni|amx_int8)\b", cpuinfo)))
    facts = {"CPU": name[1] if name else platform.machine(), "Extensions": " ".join(extensions)}
    for package in TOOLCHAIN_PACKAGES:
        for record in (ROOT / ".toolchain/conda-meta").glob(f"{package}-[0-9]*.json"):
            facts[package] = record.name.split("-")[1]
    return facts | {package: metadata.version(package) for package in PYTHON_PACKAGES}


def table(header: list[str], rows: list[list[str]]) -> str:
    rule = ["---"] + ["---:"] * (len(header) - 1)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))


def cell(value: float | None, template: str) -> str:
    return "-" if value is None else template.format(value)


def median_and_range(values: list[float], unit: str) -> str:
    return f"{statistics.median(values):.2f}{unit} ({min(values):.2f}-{max(values):.2f})"


def results_table(results: dict[str, Result]) -> str:
    """A row for each contender, with its accuracy and then its speed."""
    header, rows = ["Contender"], {name: [CONTENDERS[name].title] for name in results}
    for field, (title, template) in COLUMNS.items():
        values = [getattr(result, field) for result in results.values()]
        if any(value is not None for value in values):
            header.append(title)
            for row, value in zip(rows.values(), values, strict=True):
                row.append(cell(value, template))
    for threads in next(iter(results.values())).latency_ms:
        header.append(f"{threads} thread{'s' * (threads > 1)}")
        for name, row in rows.items():
            row.append(median_and_range(results[name].latency_ms[threads], " ms"))
        if SUBJECT in results:
            header.append("qopt's speed-up")
            for name, row in rows.items():
                # Ratios within a round cancel the machine's slow drift.
                theirs, ours = (results[each].latency_ms[threads] for each in (name, SUBJECT))
                ratios = [peer / own for peer, own in zip(theirs, ours, strict=True)]
                row.append("-" if name == SUBJECT else median_and_range(ratios, "x"))
    return table(header, list(rows.values()))


def introduction(machine: dict[str, str], settings: dict[str, int]) -> str:
    method = (
        "Batch 1. Latency is the median (lowest-highest) of {rounds} interleaved rounds, each the "
        "median of {runs} runs."
    )
    facts = "".join(f"- {key}: {value}\n" for key, value in machine.items())
    return f"{facts}\n{method.format(**settings)}"


def section(model: Model, samples: dict[str, int], results: dict[str, Result]) -> str:
    if model.timing_only:
        title = f"{model.name} (timing only)"
        about = (
            f"The hub refused `{model.hub_name}`, so this is its architecture with seeded weights."
        )
    else:
        title = model.name
        counts = "{calibration} calibration and {evaluation} evaluation".format(**samples)
        about = f"`{model.hub_name}`; {counts} {model.data}."
    return f"\n## {title}\n\n{about}\n\n{results_table(results)}"

"""Compares qopt's int8 with ONNX Runtime's and OpenVINO's, and prints Markdown tables."""

import argparse
import json
import subprocess
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

import report
from contenders import CONTENDERS, REFERENCE, SUBJECT
from measure import Comparison, announce
from models import MODELS, ROOT, SPLITS, Model, prepare, read_labels


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected 1 or more, found {text}")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benchmarks/run", description=__doc__)
    add = parser.add_argument
    add(
        "--images",
        type=Path,
        required=True,
        metavar="FOLDER",
        help="holds calibration/ and evaluation/, each with images and a labels.txt of "
        "'file index' lines",
    )
    add("--models", nargs="+", choices=MODELS, default=list(MODELS), help="default: all")
    add("--only", nargs="+", choices=CONTENDERS, default=list(CONTENDERS), help="default: all")
    add("--threads", nargs="+", type=positive, default=[1, 2], metavar="N", help="default: 1 2")
    add("--rounds", type=positive, default=5, metavar="N", help="timing rounds; default: 5")
    add("--runs", type=positive, default=50, metavar="N", help="inferences a round; default: 50")
    add("--json", type=Path, metavar="FILE", help="also write the figures here")
    args = parser.parse_args()
    if args.json and not args.json.parent.is_dir():
        parser.error(f"--json: there is no folder {args.json.parent}")
    return args


def main() -> None:
    args = parse_arguments()
    settings = {split: len(read_labels(args.images / split)) for split in SPLITS}
    settings |= {"rounds": args.rounds, "runs": args.runs}
    contenders = [name for name in CONTENDERS if name in args.only or name == REFERENCE]
    if SUBJECT in contenders:
        targets = ["--target", "qopt-quantize", "--target", "qopt-run"]
        if subprocess.run([str(ROOT / "scripts/build"), *targets], stdout=sys.stderr).returncode:
            raise ChildProcessError("qopt did not build")

    machine, figures = report.describe_machine(), {}
    print(report.introduction(machine, settings), flush=True)
    for model in map(Model, args.models):
        announce(f"{model.name}: preparing the model and the images")
        prepare(model, args.images)
        with tempfile.TemporaryDirectory() as scratch:
            comparison = Comparison(model, contenders, Path(scratch))
            comparison.quantize()
            comparison.score()
            comparison.time(sorted(set(args.threads)), args.rounds, args.runs)
        print(report.section(model.name, comparison.results), flush=True)
        figures[model.name] = {name: asdict(each) for name, each in comparison.results.items()}
        if args.json:  # After every model, so that a later failure loses nothing.
            document = {"machine": machine, "settings": settings, "models": figures}
            args.json.write_text(json.dumps(document, indent=2) + "\n")


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")

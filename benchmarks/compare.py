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
from labelled import CALIBRATION_SENTENCES, READERS, Splits
from measure import Comparison, Result
from models import MODELS, ROOT, Model
from networks import prepare
from progress import announce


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
        metavar="FOLDER",
        help="holds calibration/ and evaluation/, each with images and a labels.txt of "
        "'file index' lines",
    )
    add(
        "--sentences",
        type=Path,
        metavar="FILE",
        help="'sentence<TAB>label' lines under that header; the first "
        f"{CALIBRATION_SENTENCES} calibrate and the rest are scored",
    )
    add("--models", nargs="+", choices=MODELS, default=list(MODELS), help="default: all")
    add("--only", nargs="+", choices=CONTENDERS, default=list(CONTENDERS), help="default: all")
    add("--limit", type=positive, metavar="N", help="score only the first N evaluation samples")
    add("--threads", nargs="+", type=positive, default=[1, 2], metavar="N", help="default: 1 2")
    add("--rounds", type=positive, default=5, metavar="N", help="timing rounds; default: 5")
    add("--runs", type=positive, default=50, metavar="N", help="inferences a round; default: 50")
    add("--json", type=Path, metavar="FILE", help="also write the figures here")
    args = parser.parse_args()
    if args.json and not args.json.parent.is_dir():
        parser.error(f"--json: there is no folder {args.json.parent}")
    for option in READERS:
        users = [name for name in args.models if MODELS[name].data == option]
        if users and not getattr(args, option):
            parser.error(f"--{option} is needed for {', '.join(users)}; or choose other --models")
    return args


def build_qopt() -> None:
    targets = ["--target", "qopt-quantize", "--target", "qopt-run"]
    if subprocess.run([str(ROOT / "scripts/build"), *targets], stdout=sys.stderr).returncode:
        raise ChildProcessError("qopt did not build")


def compare(model: Model, args: argparse.Namespace) -> dict[str, Result]:
    contenders = [
        name
        for name, contender in CONTENDERS.items()
        if name in (*args.only, REFERENCE)
        and (model.is_transformer or model.has_dense_blocks or not contender.needs_dense_layers)
    ]
    with tempfile.TemporaryDirectory() as scratch:
        comparison = Comparison(model, contenders, Path(scratch))
        comparison.quantize()
        if not model.timing_only:
            comparison.score(args.limit)
        comparison.time(sorted(set(args.threads)), args.rounds, args.runs)
    return comparison.results


def count_samples(model: Model, splits: Splits, limit: int | None) -> dict[str, int]:
    scored = 0 if model.timing_only else len(splits.evaluation[:limit])
    return {"calibration": len(splits.calibration), "evaluation": scored}


def main() -> None:
    args = parse_arguments()
    models = [MODELS[name] for name in dict.fromkeys(args.models)]
    # Read first, so that a bad file is not found half an hour in.
    options = dict.fromkeys(model.data for model in models)
    data = {option: READERS[option](getattr(args, option)) for option in options}
    if SUBJECT in args.only:
        build_qopt()

    machine, figures = report.describe_machine(), {}
    settings = {"rounds": args.rounds, "runs": args.runs}
    print(report.introduction(machine, settings), flush=True)
    for model in models:
        announce(f"{model.name}: preparing the model and the {model.data}")
        splits = data[model.data].thin(model.max_samples)
        prepare(model, splits)
        results = compare(model, args)
        samples = count_samples(model, splits, args.limit)
        print(report.section(model, samples, results), flush=True)
        figures[model.name] = {
            "timing_only": model.timing_only,
            "samples": samples,
            "contenders": {name: asdict(result) for name, result in results.items()},
        }
        if args.json:  # After every model, so that a later failure loses nothing.
            document = {"machine": machine, "settings": settings, "models": figures}
            args.json.write_text(json.dumps(document, indent=2) + "\n")


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")

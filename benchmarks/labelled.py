"""Reads the labelled images and sentences, split into calibration and evaluation."""

from pathlib import Path
from typing import NamedTuple

CALIBRATION_SENTENCES = 100

# Each is an image's path or a sentence, with its class index.
Examples = list[tuple[str, int]]


class Splits(NamedTuple):
    calibration: Examples
    evaluation: Examples

    def thin(self, count: int | None) -> "Splits":
        """An even spread of at most `count` from each split."""
        if count is None:
            return self
        return Splits(*(split[:: max(len(split) // count, 1)][:count] for split in self))


def numbered_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that are not blank."""
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text") from error
    return [(number, line) for number, line in enumerate(lines, 1) if line.strip()]


def read_listing(folder: Path) -> Examples:
    listing, examples = folder / "labels.txt", []
    for number, line in numbered_lines(listing):
        name, _, index = " ".join(line.split()).rpartition(" ")
        if not name or not index.isdecimal():
            raise ValueError(f"{listing}:{number}: expected 'file index', found '{line}'")
        if not (folder / name).is_file():
            raise ValueError(f"{listing}:{number}: there is no image '{name}'")
        examples.append((str(folder / name), int(index)))
    if not examples:
        raise ValueError(f"{listing} lists no images")
    return examples


def read_images(folder: Path) -> Splits:
    return Splits(read_listing(folder / "calibration"), read_listing(folder / "evaluation"))


def read_sentences(path: Path) -> Splits:
    lines, examples = numbered_lines(path), []
    if not lines or lines[0][1].strip() != "sentence\tlabel":
        raise ValueError(f"{path} does not start with the header 'sentence<TAB>label'")
    for number, line in lines[1:]:
        sentence, _, label = (part.strip() for part in line.rpartition("\t"))
        if not sentence or label not in ("0", "1"):
            raise ValueError(f"{path}:{number}: expected 'sentence<TAB>0 or 1', found '{line}'")
        examples.append((sentence, int(label)))
    if len(examples) <= CALIBRATION_SENTENCES:
        raise ValueError(
            f"{path} has {len(examples)} sentences, but calibration takes the first "
            f"{CALIBRATION_SENTENCES} and scoring needs more"
        )
    return Splits(examples[:CALIBRATION_SENTENCES], examples[CALIBRATION_SENTENCES:])


# By the option that names the path.
READERS = {"images": read_images, "sentences": read_sentences}

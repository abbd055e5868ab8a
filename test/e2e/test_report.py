"""The HTML report."""

import re
import shlex
from html.parser import HTMLParser

import numpy as np
import pytest
from onnx_terms import X, build_model, noise, op
from support import NO_GOAL, oracle, sqnr

HOSTILE = "<script>alert('x')</script>\"&amp; $(id)"
DATA = {X: noise(32, 16)}
ROTATIONS = np.linalg.qr(noise(3, 16, 16))[0]
FIRST = op("Gemm", X, ROTATIONS[0], name="first")
SECOND = op("Gemm", FIRST, ROTATIONS[1], name=HOSTILE)
MODEL = build_model(["N", 16], [op("Gemm", SECOND, ROTATIONS[2], name="last")])
CLIP_SECOND = '[[rules]]\nnames = ["first_0"]\nthreshold = 1.0'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text, self.layers = set(), set(), "", []
        self.in_layers, self.dots, self.goal = False, [], None
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)
        if tag == "circle":
            self.dots.append(dict(attributes))
        elif ("class", "goal") in attributes:
            self.goal = float(dict(attributes)["y1"])
        elif tag == "table":
            self.in_layers = ("id", "layers") in attributes
        elif self.in_layers and tag == "tr":
            self.layers.append([])
        elif self.in_layers and tag in ("th", "td"):
            self.layers[-1].append("")

    def handle_data(self, data):
        self.text += data + "\n"
        if self.in_layers and self.layers and self.layers[-1]:
            self.layers[-1][-1] += data + "\n"

    def list_layers(self):
        """Each one's cells, by their headings."""
        header, *rows = ([cell.strip() for cell in row] for row in self.layers)
        return [dict(zip(header, row, strict=True)) for row in rows]


def write_page(tools, *flags):
    path, page = tools.path(".mlirbc"), tools.path(".html")
    data = "--calibration", tools.save(DATA)
    flags = (
        flags if any(str(flag).startswith("--min-sqnr") for flag in flags) else (*flags, NO_GOAL)
    )
    tools.call("qopt-quantize", tools.save(MODEL), *data, "-o", path, "--report", page, *flags)
    return path, Page(page)


def read_number(cell):
    return float(re.match(r"-?[\d.]+", cell)[0])


def test_the_worst_layer_comes_first_with_its_figures(tools):
    path, page = write_page(tools, tools.configure(CLIP_SECOND))
    worst, *others = page.list_layers()
    hidden = oracle(build_model(["N", 16], [FIRST]), DATA)["first_0"]
    clipped_db = sqnr({X: hidden.clip(-1, 1)}, {X: hidden})
    assert worst["Layer"].startswith(HOSTILE) and len(others) == 2
    assert read_number(worst["Clipped"]) == pytest.approx(100 * np.mean(abs(hidden) > 1), abs=1)
    # Rotations keep the noise as it is.
    for heading in "At the outputs", "Own SQNR", "Accumulated SQNR":
        assert read_number(worst[heading]) == pytest.approx(clipped_db, abs=0.3)
    last = next(layer for layer in others if layer["Layer"].startswith("last"))
    whole_db = sqnr(tools.run(path, DATA), oracle(MODEL, DATA))
    assert read_number(last["Accumulated SQNR"]) == pytest.approx(whole_db, abs=0.2)
    assert read_number(last["Own SQNR"]) > 35
    assert all(word in page.text for word in ("Weights", "Latency", f"{whole_db:.1f} dB"))


@pytest.mark.parametrize("suffix", [".mlirbc", ".onnx"])
def test_a_convolution_is_compared_in_one_layout(tools, suffix):
    """With as many channels as rows and columns, a wrong layout has the right shape."""
    first = op("Relu", op("Conv", X, noise(8, 8, 3, 3), pads=[1] * 4))
    model = build_model([1, 8, 8, 8], [op("Conv", first, noise(5, 8, 3, 3))])
    page, data = tools.path(".html"), tools.save({X: noise(16, 8, 8, 8)})
    flags = "--calibration", data, "-o", tools.path(suffix), "--report", page
    tools.call("qopt-quantize", tools.save(model), *flags, NO_GOAL)
    layers = Page(page).list_layers()
    assert len(layers) == 2
    for layer in layers:
        assert 25 < read_number(layer["Own SQNR"]) < 50
        assert 25 < read_number(layer["Accumulated SQNR"]) < 50


def test_names_stay_text_and_nothing_is_fetched(tools):
    _, page = write_page(tools, tools.configure(CLIP_SECOND))
    assert HOSTILE in page.text and "svg" in page.tags
    assert not page.tags & {"script", "link", "img", "iframe"}
    assert not page.attributes & {"src", "href"}


def test_its_advice_can_be_pasted(tools):
    _, page = write_page(tools, config := tools.configure(CLIP_SECOND))
    flags = shlex.split(re.search("--exclude=.*", page.text)[0])
    assert flags == [f"--exclude={HOSTILE}_0"]
    worst = write_page(tools, config, *flags)[1].list_layers()[0]
    assert worst["Precision"].startswith("float\n")


def test_a_missed_goal_still_has_its_page(tools):
    flags = "--calibration", tools.save(DATA), "-o", tools.path(".mlirbc"), "--min-sqnr=90"
    done = tools.start(
        "qopt-quantize", tools.save(MODEL), *flags, "--report", path := tools.path(".html")
    )
    page = Page(path)
    assert done.returncode == 1 and "is missed" in page.text
    assert page.text.count("the accuracy goal needs it") >= 2


def test_the_plot_shows_each_trial_and_marks_the_written_model(tools):
    flags = tools.configure(CLIP_SECOND), "--min-sqnr=25", "--validation", tools.save(DATA)
    path, report = tools.quantize(MODEL, DATA, *flags)
    points, page = report["goal"]["points"], write_page(tools, *flags)[1]
    assert len(page.dots) == len(points) >= 2
    assert (points[0]["estimated_time"], points[0]["raised_layers"]) == (1, 0)
    (chosen,) = (point for point in points if point["chosen"])
    written_db = sqnr(tools.run(path, DATA), oracle(MODEL, DATA))
    assert chosen["judged_sqnr_db"] == pytest.approx(written_db, abs=0.1)
    assert f"{written_db:.1f} dB at {chosen['estimated_time']:.2f}" in page.text
    for point, dot in zip(points, page.dots, strict=True):
        assert (dot.get("class") == "chosen") == point["chosen"]
        assert (float(dot["cy"]) < page.goal) == (point["judged_sqnr_db"] > 25)
    across = [float(dot["cx"]) for dot in page.dots]
    assert across == sorted(across) and across[0] < across[-1]
    assert not write_page(tools)[1].dots

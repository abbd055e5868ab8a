"""Samples as people save them. A model that changes nothing shows what was read."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx_terms import X, build_model, noise, op
from PIL import Image
from support import assert_close, oracle

ANY_IMAGE = ["n", 3, "h", "w"]


def make_model(nodes, inputs, output):
    """Inputs, by name, and the output y are pairs of a type and a shape."""

    def describe(name, dtype, shape):
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return helper.make_tensor_value_info(name, element, shape)

    described = [describe(name, *spec) for name, spec in inputs.items()]
    graph = helper.make_graph(nodes, "model", described, [describe("y", *output)])
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])


def echo(shape, dtype="f4"):
    nodes = [helper.make_node("Cast", [X], ["y"], to=onnx.TensorProto.FLOAT)]
    return make_model(nodes, {X: (dtype, shape)}, ("f4", shape))


def subtract(shape):
    spec = ("f4", shape)
    return make_model([helper.make_node("Sub", ["a", "b"], ["y"])], {"a": spec, "b": spec}, spec)


def pixels(height, width, channels=3):
    rng = np.random.default_rng([height, width])
    return rng.integers(256, size=(height, width, channels), dtype=np.uint8)


def as_batch(image):
    return np.asarray(image.convert("RGB"), np.float32).transpose(2, 0, 1)[None]


def assert_equal(got, expected):
    assert_close(got, expected, rtol=0, atol=0)


@pytest.fixture
def folder(tmp_path):
    (path := tmp_path / "données d'été").mkdir()
    return path


@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
@pytest.mark.parametrize("dtype, order", [("<f8", "C"), ("<f4", "F"), (">f4", "C"), (">f8", "F")])
def test_array_formats(tools, folder, save, dtype, order):
    x = noise(5, 3, 4)
    with (path := folder / "Mes données.NPZ").open("wb") as file:
        save(file, x.astype(dtype, order))
    assert_equal(tools.run(echo([2, 3, 4]), path), {"y": x})


@pytest.mark.parametrize(
    "stored, wanted", [("i4", "i8"), ("u2", "i8"), ("?", "i8"), ("?", "f4"), ("i8", "?")]
)
def test_ids_and_masks(tools, stored, wanted):
    x = noise(2, 6) > 0
    got = tools.run(echo(["n", "t"], wanted), {X: x.astype(stored)})
    assert_equal(got, {"y": x.astype("f4")})


@pytest.mark.parametrize(
    "model, data", [(["n", "t"], [64]), ([1, 64], [64]), (ANY_IMAGE, [3, 3, 5]), (["n"], [])]
)
def test_missing_batch_axis(tools, model, data):
    x = noise(*data)
    assert_equal(tools.run(echo(model), {X: x}), {"y": x[None]})


def test_stacked_scalars(tools):
    assert_equal(tools.run(echo([]), {X: noise(5)}), {"y": noise(5)})


def test_ragged_list_asks_for_a_folder(tools):
    data = tools.save({X: np.array([noise(3), noise(4)], dtype=object)})
    assert "folder" in tools.refuse("qopt-run", tools.save(echo(["n", "t"])), "--input", data)


def save_sequences(folder):
    samples = {f"s{i}": noise(1, 2 + i % 3, 8) + i for i in range(12)}
    for name, x in samples.items():
        np.save(folder / name, x[0])
    for stray in "README", ".DS_Store", "labels.txt", "._s0.npy", "plot.png":
        (folder / stray).write_text("not a sample")
    return samples


def test_ragged_results_are_keyed_by_file(tools, folder):
    expected = {f"y/{name}": x for name, x in save_sequences(folder).items()}
    assert_equal(tools.run(echo(["n", "t", 8]), folder), expected)


def test_results_that_agree_are_stacked_in_natural_order(tools, folder):
    model = build_model(["n", "t", 8], [op("ReduceMax", X, np.array([1]))])
    results = [oracle(model, {X: x}) for x in save_sequences(folder).values()]
    expected = {name: np.concatenate([each[name] for each in results]) for name in results[0]}
    assert_equal(tools.run(model, folder), expected)


def test_calibrates_on_every_shape(tools, folder):
    model = build_model(["n", "t", 8], [op("MatMul", X, noise(8, 8))])
    largest = {X: save_sequences(folder)["s11"]}
    quantized, _ = tools.quantize(model, folder)
    assert_close(tools.run(quantized, largest), oracle(model, largest), atol=1)


def test_each_file_fills_a_fixed_batch(tools, folder):
    x = noise(9, 3)
    for index, rows in enumerate([x[0], x[1:7], x[7:]]):
        np.savez(folder / str(index), x=rows)
    assert_equal(tools.run(echo([4, 3]), folder), {"y": x})


@pytest.mark.parametrize("named", [False, True])
def test_onnx_test_data_sets(tools, folder, named):
    onnx.save(subtract(["n", 3]), model := folder / "model.onnx")
    expected = []
    for index in range(11):
        a, b = noise(1 + index % 2, 3), np.full((1 + index % 2, 3), index, "f4")
        expected.append(a - b)
        raw = numpy_helper.from_array(a, "a" if named else "")
        typed = helper.make_tensor("b" if named else "", raw.data_type, b.shape, b)
        (each := folder / f"test_data_set_{index}").mkdir()
        for position, tensor in enumerate([typed, raw] if named else [raw, typed]):
            onnx.save_tensor(tensor, each / f"input_{position}.pb")
        onnx.save_tensor(numpy_helper.from_array(a - b), each / "output_0.pb")
    assert_equal(tools.run(model, folder), {"y": np.concatenate(expected)})
    assert_equal(tools.run(model, folder / "test_data_set_3"), {"y": expected[3]})


def test_images_of_every_kind_at_their_own_size(tools, folder):
    turned = Image.Exif()
    turned[0x0112] = 6
    kinds = {
        "grey.png": ("L", {}),
        "grey alpha.png": ("LA", {}),
        "bits.png": ("1", {}),
        "alpha.PNG": ("RGBA", {}),
        "palette.png": ("P", {"transparency": 0}),
        "gris é.JPG": ("L", {}),
        "progressive.jpeg": ("RGB", {"progressive": True}),
        "inks.jpg": ("CMYK", {}),
        "turned.jpg": ("RGB", {"exif": turned}),
    }
    expected = {}
    for index, (name, (mode, options)) in enumerate(kinds.items()):
        image = Image.fromarray(pixels(9 + index % 2, 12, 4))
        image = image if "A" in mode else image.convert("RGB")
        image.convert(mode).save(path := folder / name, **options)
        expected[f"y/{path.stem}"] = as_batch(Image.open(path))
    # Pillow would clip 16 bits rather than scale them.
    grey = pixels(9, 12)[..., 0]
    Image.fromarray(grey.astype(np.uint16) * 257).save(folder / "deep.png")
    expected["y/deep"] = as_batch(Image.fromarray(grey))
    np.save(folder / "labels.npy", np.arange(len(expected)))
    assert_equal(tools.run(echo(ANY_IMAGE), folder), expected)


def test_one_open_side_keeps_the_proportions(tools, folder):
    (image := Image.fromarray(pixels(12, 30))).save(folder / "line.png")
    expected = as_batch(image.resize((20, 8), Image.Resampling.BILINEAR))
    assert_equal(tools.run(echo([1, 3, 8, "w"]), folder), {"y": expected})


def test_ambiguous_folder(tools, folder):
    Image.fromarray(pixels(4, 4)).save(folder / "a.png")
    np.save(folder / "b.npy", noise(3, 4, 4))
    message = tools.refuse("qopt-run", tools.save(echo(ANY_IMAGE)), "--input", folder)
    assert all(part in message for part in ("mixes", "a.png", "b.npy"))

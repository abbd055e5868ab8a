"""qopt-compile, and qopt-run on what it writes."""

import re
import struct

import numpy as np
import onnx
import pytest
from onnx import TensorProto
from onnx_terms import X, build_model, build_untyped, noise, op
from small_networks import encoder, residual_network, sentences
from support import (
    BUILD,
    ROOT,
    TARGETS,
    Tools,
    assert_close,
    assert_equal,
    execute,
    oracle,
    read_build_setting,
    sqnr,
)

IMAGES = {X: noise(6, 3, 12, 12)}
RELU = build_model([2], [op("Relu", X)])


@pytest.fixture(scope="module")
def relu(tmp_path_factory):
    return Tools(tmp_path_factory.mktemp("relu")).compile(RELU)


@pytest.mark.parametrize("target", TARGETS)
def test_a_library_computes_what_the_jit_does(tools, target):
    model = residual_network()
    quantized, _ = tools.quantize(model, IMAGES)
    # Six samples do not fill two batches of four.
    flags = "--shape", "x=4x3x12x12", "--target", target
    library = tools.compile(quantized, *flags)
    expected = tools.run(quantized, IMAGES, *flags)
    quantized.unlink()
    assert_equal(tools.run(library, IMAGES), expected)
    assert sqnr(expected, oracle(model, IMAGES)) > 25
    needed = re.findall(r"^\s*(\S+) =>", execute("ldd", library), re.M)
    assert set(needed) == {"libc.so.6", "libgcc_s.so.1", "libm.so.6"}


def test_a_transformer_with_two_integer_inputs(tools):
    quantized, _ = tools.quantize(encoder(), sentences(32, 16))
    library = tools.compile(quantized, "--shape", "x=2x9", "--shape", "mask=2x9")
    data = sentences(2, 9)
    assert_equal(tools.run(library, data), tools.run(quantized, data))
    data[X][1, 3] = 1000
    assert "outside its axis" in tools.refuse("qopt-run", library, "--input", tools.save(data))


def test_the_oldest_processor_gets_no_vector_extension_and_still_links(tools):
    """There, rounding and half floats are calls into the system's libraries."""
    half = op("Cast", X, to=TensorProto.FLOAT16)
    terms = [
        op("Round", X),
        op("Sin", X),
        op("Pow", op("Abs", X), 1.5),
        op("Cast", half, to=TensorProto.FLOAT),
        op("Greater", X, 0.0),
    ]
    model, data = build_untyped([4, 64], terms), {X: noise(4, 64) * 3}
    library = tools.compile(model, "--cpu", "x86-64")
    assert_close(tools.run(library, data), oracle(model, data))
    objdump = read_build_setting("CMAKE_OBJDUMP")
    assert "ymm" not in execute(objdump, "-d", library)
    assert "ymm" in execute(objdump, "-d", tools.compile(model, "--cpu", "x86-64-v3"))


def test_compiling_twice_gives_the_same_bytes(tools):
    library = tools.compile(residual_network(), "--shape", "x=1x3x8x8")
    first = library.read_bytes()
    tools.call("qopt-compile", tools.save(residual_network()), "--shape=x=1x3x8x8", "-o", library)
    assert library.read_bytes() == first


def read_needs(library):
    return re.search(r'_CPU_FEATURES "(.*)"', library.with_suffix(".h").read_text())[1].split()


def test_a_library_asks_only_for_the_instructions_that_it_uses(tools):
    avx2 = ["sse3", "ssse3", "sse4.1", "sse4.2", "avx", "avx2", "fma", "f16c"]
    avx512 = [*avx2, "avx512f", "avx512bw", "avx512dq", "avx512vl"]
    shape, data = (64, 256), {X: noise(64, 256)}
    floats = build_untyped(shape, [op("MatMul", X, noise(256, 64))])
    integers, _ = tools.quantize(floats, data)
    for model, cpu, needs in [
        (floats, "x86-64", []),
        (integers, "znver3", avx2),
        (floats, "alderlake", avx2),
        (integers, "alderlake", [*avx2, "avxvnni"]),
        (floats, "sapphirerapids", avx512),
        (integers, "znver4", [*avx512, "avx512vnni"]),
        (integers, "sapphirerapids", [*avx512, "amx-tile", "amx-int8"]),
    ]:
        assert read_needs(tools.compile(model, "--cpu", cpu)) == needs, cpu
    assert set(read_needs(tools.compile(floats))) <= set(avx512)


def test_a_processor_that_lacks_instructions_is_refused(tools):
    """No processor has both AMD's old XOP and AVX-512."""
    library = tools.compile(RELU, "--cpu=x86-64-v4")
    library.write_bytes(library.read_bytes().replace(b"fma f16c avx512f", b"fma xop  avx512f"))
    message = tools.refuse("qopt-run", library, "--input", tools.save({X: noise(2)}))
    assert re.search(r"compiled for 'x86-64-v4', and this processor lacks .*(xop|avx512)", message)
    assert "(it needs sse3, " in message


def find_abi_version(library):
    """The offset in the file of the image's first field."""
    symbols = execute(read_build_setting("CMAKE_NM"), "-D", library)
    address = int(re.search(r"^(\w+) \w qopt_image$", symbols, re.M)[1], 16)
    data = library.read_bytes()
    (table,), (size, count) = struct.unpack_from("Q", data, 32), struct.unpack_from("HH", data, 54)
    for index in range(count):
        kind, _, offset, start, _, length = struct.unpack_from("IIQQQQ", data, table + index * size)
        if kind == 1 and start <= address < start + length:
            return offset + address - start
    raise AssertionError("the image is in no segment")


def test_another_abi_version_is_refused(tools, relu):
    data = bytearray(relu.read_bytes())
    struct.pack_into("q", data, find_abi_version(relu), 77)
    (newer := tools.path(".so")).write_bytes(data)
    assert "ABI version 77, but this runtime reads up to version 6" in tools.refuse(
        "qopt-run", newer
    )


def test_files_that_are_no_compiled_model(tools, relu):
    whole = relu.read_bytes()
    for content, cause in [
        (b"", "not a shared library"),
        (RELU.SerializeToString(), "not a shared library"),
        (whole[:20], "truncated"),
        (whole[: len(whole) // 2], "truncated"),
        (whole[:-1], "truncated"),
        ((BUILD / "lib/libqopt_runtime.so").read_bytes(), "not a library that qopt-compile wrote"),
    ]:
        (path := tools.path(".so")).write_bytes(content)
        assert cause in tools.refuse("qopt-run", path)
    assert "No such file" in tools.refuse("qopt-run", tools.path(".so"))


def test_what_compiling_fixed_cannot_be_changed(tools, relu):
    for flag in "--target=llvm", "--shape=x=2", "--outputs=x":
        assert "give them to qopt-compile" in tools.refuse("qopt-run", relu, flag)
    data = tools.save({X: noise(2, 3)})
    assert "found shape 2x3, expected 2" in tools.refuse("qopt-run", relu, "--input", data)


def test_bad_requests_leave_no_file(tools):
    model, library = tools.save(residual_network()), tools.path(".so")
    fixed = model, "--shape=x=1x3x8x8"
    assert "'x' has the shape ?x3x?x?" in tools.refuse("qopt-compile", model, "-o", library)
    assert "must end in .so" in tools.refuse("qopt-compile", *fixed, "-o", tools.path(".a"))
    for cpu in "toaster", "i386":
        message = tools.refuse("qopt-compile", *fixed, "-o", library, "--cpu", cpu)
        assert f"'{cpu}' is not a 64-bit x86 or Arm processor" in message

    (header := library.with_suffix(".h")).write_text("// Mine.")
    assert "qopt-compile did not write it" in tools.refuse("qopt-compile", *fixed, "-o", library)
    assert header.read_text() == "// Mine."


@pytest.mark.parametrize("language", ["c", "c++"])
def test_any_name_stays_text_in_the_header(tools, language):
    name = 'a"b\\\n#error */ ??/ \x017 é\\'
    model = build_model([], [op("Relu", X, name=name)])
    library = tools.folder / "7 %s-é.so"
    tools.call("qopt-compile", tools.save(model), "-o", library)
    (source := tools.path(".c")).write_text(f"""
        #include "{library.with_suffix(".h").name}"
        #include <stdio.h>
        int main(void) {{
          qopt_model *model = NULL;
          if (qopt_model_open(model_7__s____library(), &model) != QOPT_OK)
            return 1;
          printf("%s|%s|%d", MODEL_7__S____OUTPUT_0_NAME, qopt_model_output(model, 0)->name,
                 MODEL_7__S____INPUT_0_ELEMENTS);
          return 0;
        }}""")
    standard = "-std=c99" if language == "c" else "-std=c++11"
    execute(
        *[read_build_setting("CMAKE_C_COMPILER"), standard, "-Wall", "-Wextra", "-pedantic-errors"],
        *["-Werror", "-I", ROOT / "include", "-x", language, source, "-x", "none", library],
        *["-L", BUILD / "lib", "-lqopt_runtime", f"-Wl,-rpath,{BUILD / 'lib'}:{tools.folder}"],
        *["-o", program := tools.path("")],
    )
    assert execute(program) == f"{name}_0|{name}_0|1"


def test_tied_weights_are_stored_once(tools):
    table = onnx.numpy_helper.from_array(noise(500, 64), "table")
    model = build_model([3], [op("Gather", "table", X), op("Gather", "table", op("Neg", X))])
    model.graph.initializer.append(table)
    model.graph.input[0].type.tensor_type.elem_type = TensorProto.INT64
    library, data = tools.compile(model), {X: np.int64([1, 499, 7])}
    assert_equal(tools.run(library, data), oracle(model, data))
    assert library.stat().st_size < 1.5 * len(table.raw_data)

"""Stock mlir-opt and mlir-runner, on functions named @f."""

import re
from pathlib import Path

import numpy as np
from support import BUILD, execute, read_build_setting

PREFIX = Path(read_build_setting("MLIR_DIR")).parents[2]
PLUGIN = BUILD / "lib/QoptPlugin.so"
FROM_TOSA = "func.func(tosa-to-linalg-named,tosa-to-linalg,tosa-to-arith,tosa-to-tensor)"
TO_LLVM = (
    "canonicalize,one-shot-bufferize{bufferize-function-boundaries},convert-linalg-to-loops,"
    "expand-strided-metadata,lower-affine,convert-scf-to-cf,convert-math-to-llvm,"
    "convert-math-to-libm,convert-to-llvm,reconcile-unrealized-casts"
)


def mlir_opt(text, passes, plugin=False):
    flags = [f"--load-{kind}-plugin={PLUGIN}" for kind in ["dialect", "pass"] if plugin]
    pipeline = f"--pass-pipeline=builtin.module({passes})"
    return execute(PREFIX / "bin/mlir-opt", *flags, pipeline, input=text)


def tensor(shape):
    return "tensor<" + "".join(f"{size}x" for size in shape) + "f32>"


def constant(name, array):
    data = array.astype("<f4").tobytes().hex()
    return f'%{name} = arith.constant dense<"0x{data}"> : {tensor(array.shape)}\n'


def read_shapes(text):
    """Of the arguments, then the result."""
    signature = re.search(r"@f\(.*", text)[0]
    return [
        tuple(map(int, sizes.split("x")[:-1]))
        for sizes in re.findall(r"tensor<([\dx]*)f32>", signature)
    ]


def add_main(text, inputs):
    """Adds a @main that prints what @f gives."""
    *arguments, result = map(tensor, read_shapes(text))
    names = ", ".join(f"%in{i}" for i in range(len(inputs)))
    function = re.sub(r"\A(.*?)^module[^\n]*\n(.*)\}\s*\Z", r"\1\2", text, flags=re.S | re.M)
    return f"""{function}
    func.func private @printMemrefF32(tensor<*xf32>)
    func.func @main() {{
      {"".join(constant(f"in{i}", array) for i, array in enumerate(inputs))}
      %y = call @f({names}) : ({", ".join(arguments)}) -> {result}
      %any = tensor.cast %y : {result} to tensor<*xf32>
      call @printMemrefF32(%any) : (tensor<*xf32>) -> ()
      return
    }}"""


def run_main(text):
    """The array that @main prints, to six digits."""
    libraries = [
        f"--shared-libs={max((PREFIX / 'lib').glob(f'libmlir_{name}.so*'))}"
        for name in ["runner_utils", "c_runner_utils"]
    ]
    printed = execute(
        *[PREFIX / "bin/mlir-runner", "--entry-point-result=void", *libraries],
        input=mlir_opt(text, TO_LLVM),
    )
    numbers = re.findall(r"[^\s,\[\]]+", printed.split("data =")[1])
    return np.array(numbers, np.float32).reshape(read_shapes(text)[-1])

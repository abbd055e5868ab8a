"""Generated code with a guard page at every buffer, and with AVX-512 and AMX done in C++."""

import ctypes
import re

import numpy as np
from processors import limit_to
from support import BUILD, execute, read_build_setting
from upstream import PREFIX

HOST = BUILD / "test/e2e/host/libchecking-host.so"
host = ctypes.CDLL(HOST)
host.guarded_malloc.restype, host.run_model.restype = ctypes.c_void_p, ctypes.c_bool
PROCESSORS = {"amx": "isa=avx512vnni amx=true", "vnni": "isa=avx512vnni", "avx2": "isa=avx2"}


def pass_by_address(declaration):
    """Defines a vector intrinsic as a call of its namesake in C++."""
    result, name, operands = declaration.groups()
    types = list(enumerate(re.findall(r"<[^>]+>", operands)))
    parameters = ", ".join(f"{kind} %a{i}" for i, kind in types)
    stores = "".join(f"%p{i} = alloca {kind}\nstore {kind} %a{i}, ptr %p{i}\n" for i, kind in types)
    return f"""declare void @{name}(ptr{", ptr" * len(types)})
    define internal {result} @by_value_{name}({parameters}) {{
      {stores}%out = alloca {result}
      call void @{name}(ptr %out{"".join(f", ptr %p{i}" for i, _ in types)})
      %result = load {result}, ptr %out
      ret {result} %result
    }}"""


def replace_intrinsics(code):
    code = re.sub(r"@llvm\.(x86[\w.]+)", lambda name: "@" + name[1].replace(".", "_"), code)
    code = re.sub(r"(call <[^>]+>) @x86", r"\1 @by_value_x86", code)
    code = re.sub(
        r"void @x86_t.*", lambda line: re.sub(r"i8( immarg)?", "i8 zeroext", line[0]), code
    )
    return re.sub(r"declare (<[^>]+>) @(x86\w+)\((.*)\).*", pass_by_address, code)


def copy_to_guarded(array):
    address = host.guarded_malloc(ctypes.c_size_t(array.nbytes))
    memory = (ctypes.c_char * array.nbytes).from_address(address)
    copy = np.frombuffer(memory, array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


class CheckedModel:
    """With example `shapes` it is the open form."""

    def __init__(self, tools, model, processor, shapes=()):
        options = f"{PROCESSORS[processor]} arena=false"
        if shapes:
            options += " shapes=" + ",".join("x".join(map(str, shape)) for shape in shapes)
        lowered = tools.opt(model, f"--qopt-to-onednn=layers=int8 {options}")
        if "qopt_run_kernel" in lowered:
            lowered = tools.opt(model, f"--qopt-to-llvm={options}")
        code = execute(PREFIX / "bin/mlir-translate", "--mlir-to-llvmir", input=lowered)
        code = code.replace("@malloc(", "@guarded_malloc(")
        flags = []
        if processor == "avx2":
            limit_to("AVX2")
            flags = ["-mavx2"]
        self.code = code if flags else replace_intrinsics(code)
        (source := tools.path(".ll")).write_text(self.code)
        # Unoptimized, so that every access that the kernel spells is made.
        compiler, path = read_build_setting("CMAKE_C_COMPILER"), tools.path(".so")
        execute(compiler, "-O0", "-shared", "-fPIC", "-w", *flags, source, HOST, "-lm", "-o", path)
        self.library = ctypes.CDLL(path)

    def run(self, inputs, like):
        """Yields the outputs, which are shaped `like` those given, for each side of the guards."""
        dims = np.int64([size for array in inputs.values() for size in array.shape])
        table = getattr(self.library, "main_sizes", None)
        for at_ends in False, True:
            host.start_anew(at_ends)
            given = [copy_to_guarded(array) for array in inputs.values()]
            outputs = {name: copy_to_guarded(np.zeros_like(y)) for name, y in like.items()}
            ports = np.int64([array.ctypes.data for array in (*given, *outputs.values())])
            entry = self.library.main_run
            assert host.run_model(entry, table, dims.ctypes, ports.ctypes, len(ports))
            yield {name: y.copy() for name, y in outputs.items()}

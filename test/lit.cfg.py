import os

import lit.formats

config.name = "qopt"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.excludes = ["Inputs", "formats"]
config.test_source_root = os.path.dirname(__file__)
config.environment["PATH"] = os.pathsep.join([*config.tool_folders, os.environ["PATH"]])
config.environment["QOPT_CACHE_MB"] = "0"
config.substitutions.append(("%plugin", config.plugin))
config.substitutions.append(
    ("%write_npz", f'%python "{config.test_source_root}/Inputs/write_npz.py"')
)
config.substitutions.append(("%python", f'"{config.python}"'))

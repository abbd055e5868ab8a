name: qopt
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Compiler and build
  - clangxx=21
  - clang-tools=21
  - gxx_linux-64
  # The oldest C library that the wheel runs with.
  - sysroot_linux-64=2.28
  - lld=21
  - cmake
  - ninja
  - ccache
  # Libraries
  - mlir=21.1
  - llvmdev=21.1
  - onednn=3.*=omp*
  - libonnx
  - libzip
  - libjpeg-turbo
  - libpng
  - libtiff
  - libwebp-base
  - tomlplusplus
  - zlib
  - zstd
  - libxml2-devel
  # The Python package
  - nanobind=2
  - pip
  # Tests and linters
  - python=3.11
  - lit
  - gtest
  - pytest
  - pytest-xdist
  - numpy
  - pillow
  - sympy
  - onnx
  - onnxruntime=*=*cpu*
  - cuda-nvcc-tools
  - ruff
  - mypy
  - pip:
      - openvino
      # It requires this. This version is known to obey the opt-out that the tests set.
      - openvino-telemetry>=2026.5.1

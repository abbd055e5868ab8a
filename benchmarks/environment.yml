# The peers and the exporters. They stay out of the default environment, which never needs them.
name: qopt-benchmarks
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - numpy
  - pillow
  - pytorch-cpu
  - timm
  - transformers
  - scikit-learn
  - onnx
  - onnxruntime=*=*cpu*
  - sympy
  - llama.cpp=*=cpu*
  - pip
  - pip:
      - openvino
      - nncf
      - gguf
      # conda-forge's is too old for PyTorch's exporter.
      - onnxscript>=0.6
      # Both require it. This version is known to obey the opt-out that peer_openvino.py sets.
      - openvino-telemetry>=2026.5.1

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
  - onnxscript
  - llama.cpp=*=cpu*
  - pip
  - pip:
      - openvino
      - nncf
      - gguf
      # Both require it. This version is known to obey the opt-out that peer_openvino.py sets.
      - openvino-telemetry>=2026.5.1

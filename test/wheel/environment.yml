# The wheel's neighbours, on the newest Python that they support.
name: qopt-neighbours
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.13
  - onnxruntime=*=*cpu*
  - onnxscript
  - pytorch=*=cpu_generic*

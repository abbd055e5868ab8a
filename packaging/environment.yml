name: qopt-wheel
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Its headers are those of the stable ABI.
  - python=3.12
  - auditwheel
  - patchelf>=0.18
  - pyelftools
  - pyproject-metadata
  - wheel

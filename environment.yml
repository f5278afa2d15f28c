# Everything that builds, tests and lints netrun. `make` installs it into .env/.
name: netrun
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Compiler
  - gxx_linux-64=14
  - cmake
  - ninja
  - ccache
  # CUDA
  - cuda-version=13.0
  - cuda-nvrtc-dev
  - cuda-cudart-dev
  - cuda-driver-dev
  - cuda-crt-dev_linux-64
  - libcublas-dev
  - libcudnn-dev
  # Language
  - antlr=4.13.1
  - antlr-cpp-runtime=4.13.1
  # Files
  - yaml-cpp
  - nlohmann_json
  - xxhash
  - libjpeg-turbo
  - libpng
  - zlib
  - libonnx
  - huggingface_hub
  # CPU and interfaces
  - onednn
  - cli11
  - fmt
  - dlpack
  - nanobind
  - graphviz
  # Packages
  - pip
  - scikit-build-core
  - patchelf
  # CMake looks for these two as well
  - python=3.12
  - doctest
  # Not needed to build, so `pip install` stops reading here
  # The example photo
  - matplotlib-base
  # Tests and their oracles
  - pytest
  - pytest-xdist
  - pytorch-cpu
  - torchvision
  - timm
  - transformers
  - safetensors
  - scikit-image
  # Sanitizers and fuzzing
  - clang-23
  - compiler-rt23
  # Linters
  - clang-tools
  - ruff
  - mypy

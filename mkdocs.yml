site_name: Pleat
site_description: A compiler of PyTorch, ONNX and JAX models, and of MLIR, to fast native code
site_dir: build/site
strict: true
# The site also opens from a folder, with no server.
use_directory_urls: false

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, navigation.tabs, search.highlight]

validation:
  absolute_links: warn
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            docstring_style: google
            heading_level: 3
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

nav:
  - Home: index.md
  - Using:
      - Install: using/installing.md
      - Run a model:
          - PyTorch: using/pytorch.md
          - ONNX: using/onnx.md
          - JAX: using/jax.md
      - Generate text: using/generating.md
      - Ship a model: using/shipping.md
      - Find why it is slow: using/speed.md
      - Find why it differs: using/differences.md
      - Write a kernel: using/kernels.md
      - Measurements: using/performance.md
  - Reference:
      - Interfaces:
          - Python API: reference/api.md
          - Calling from Python: reference/python.md
          - Command line: reference/command-line.md
          - Calling from C: reference/calling-convention.md
          - CMake: reference/cmake.md
          - Weights: reference/weights.md
          - Ops of models: reference/generated/model-ops.md
      - Tools:
          - Reports: reference/reports.md
          - Tuning: reference/tuning.md
          - Plans: reference/plans.md
          - The interpreter: reference/checking.md
      - Guarantees:
          - Memory safety: reference/safety.md
          - Tensors in memory: reference/memory.md
          - Math functions: reference/math.md
      - Targets:
          - CPUs: reference/targets.md
          - GPUs: reference/vulkan.md
          - A GPU program's files: reference/vulkan-format.md
      - Dialects:
          - Overview: reference/dialects/index.md
          - compute: reference/dialects/compute.md
          - array: reference/dialects/array.md
          - abstract: reference/dialects/abstract.md
          - lanes: reference/dialects/lanes.md
          - Lists of ops:
              - compute: reference/generated/compute.md
              - array: reference/generated/array.md
              - abstract: reference/generated/abstract.md
              - lanes: reference/generated/lanes.md
              - registers: reference/generated/registers.md
          - Passes: reference/generated/passes.md
      - Glossary: reference/glossary.md
  - Internals:
      - Architecture: internals/architecture.md
      - Scheduling for CPUs: internals/scheduling.md
      - Scheduling for GPUs: internals/gpu-scheduling.md
      - Vectors in registers: internals/registers.md
      - Scalable vectors: internals/scalable-vectors.md
      - Shaped types: internals/shaped-types.md
      - What is borrowed from MLIR: internals/upstream.md
      - Extending: internals/extending.md
      - Testing: internals/testing.md
      - Building and releasing: internals/releasing.md

- id: nkic-check
  name: nkic check
  description: Check NKI kernels with the compiler. This runs the Python of the files that it checks.
  entry: nkic check
  language: python
  # A change to a helper or to nkic.toml can break any kernel, so check the paths in `args`, or else all.
  pass_filenames: false
  files: (\.py|\.mlir|(^|/)nkic\.toml|(^|/)pyproject\.toml)$

# The checks of `make lint`, with the versions in requirements.lock. They need `make install`.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff-check
        entry: .venv/bin/ruff check --force-exclude --fix
        language: system
        types: [python]
      - id: ruff-format
        name: ruff-format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types: [python]
      - id: mypy
        name: mypy
        entry: .venv/bin/mypy
        language: system
        types: [python]
        pass_filenames: false
      - id: import-linter
        name: import-linter
        entry: .venv/bin/lint-imports
        language: system
        types: [python]
        pass_filenames: false

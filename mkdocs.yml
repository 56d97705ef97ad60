site_name: compound-survival
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
hooks: [docs/mathml.py]
exclude_docs: |
  *.py
  __pycache__/
markdown_extensions:
  - pymdownx.arithmatex:
      generic: true
  - pymdownx.superfences
  - toc:
      permalink: true
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            extensions: [docs/borrowed.py]
            heading_level: 3
            members_order: source
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
validation:
  anchors: warn
  omitted_files: warn
nav:
  - Tutorial: index.md
  - Fit your records:
      - data.md
      - inspections-and-modes.md
      - dates.md
      - choosing.md
      - streaming.md
      - large-fleets.md
  - Decide:
      - predictions.md
      - decisions.md
  - Hand it on:
      - plots.md
      - storing.md
      - command-line.md
  - Methods:
      - mathematics.md
      - product-limit.md
      - delete-one.md
      - gogate.md
      - fox.md
  - Evidence:
      - accuracy.md
      - speed.md
      - theorems.md
      - simulation.md
  - Reference:
      - glossary.md
      - lifelines.md
      - api.md
      - file-format.md
      - architecture.md

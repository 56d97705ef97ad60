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
  - Using it:
      - data.md
      - inspections-and-modes.md
      - dates.md
      - choosing.md
      - predictions.md
      - decisions.md
      - plots.md
      - command-line.md
      - streaming.md
      - storing.md
      - large-fleets.md
      - lifelines.md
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
      - api.md
      - architecture.md

site_name: foolmeter
site_description: How easily is your own EEG or image classifier fooled by someone who can only query it?
use_directory_urls: false  # so that site/index.html can be opened as a file

exclude_docs: |
  *.py
  __pycache__/
  /reproduc*.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

# Web fonts and a repository link would make each page call another host.
theme:
  name: material
  font: false
  palette:
    primary: blue grey
    accent: teal
  features:
    - content.code.copy
    - navigation.footer
    - navigation.indexes

extra_css: [style.css]

markdown_extensions:
  - pymdownx.highlight:
      pygments_lang_class: true
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

hooks:
  - docs/list_options.py

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [docs/live_signatures.py]
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            docstring_section_style: list
            docstring_options:
              warn_missing_types: false

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - How to:
      - Audit your own model: how-to/own-model.md
      - Choose a threat model: how-to/threat-model.md
      - Audit recordings: how-to/recordings.md
      - Audit a server: how-to/server.md
      - Set a gate in CI: how-to/gate.md
      - Defend a model: how-to/defend.md
      - Train a generator: how-to/generator.md
      - Run one attack on an array: how-to/one-attack.md
      - Write your own attack: how-to/own-attack.md
      - Write your own defence: how-to/own-defence.md
      - Give your own step a twin: how-to/own-twin.md
      - Use workers: how-to/workers.md
  - Reference:
      - Commands and options: reference/commands.md
      - Reading a report: reference/report.md
      - Models: reference/models.md
      - Data: reference/data.md
      - Stored files: reference/files.md
      - Platforms: reference/platforms.md
      - Python API:
          - Functions: reference/api/functions.md
          - Attacks: reference/api/attacks.md
          - Defences: reference/api/defences.md
          - Results: reference/api/results.md
  - Methods:
      - Substitute attacks: methods/substitutes.md
      - Per-input attacks: methods/searches.md
      - Generators and transfer: methods/images.md
      - White box and distances: methods/white-box.md
      - Twins: methods/twins.md
      - Defences: methods/defences.md
      - The EEG networks: methods/networks.md
  - Benchmarks:
      - benchmarks/index.md
      - Substitute attacks: benchmarks/substitutes.md
      - Per-input attacks: benchmarks/searches.md
      - White box and distances: benchmarks/white-box.md
      - Generators and transfer: benchmarks/images.md
      - Defences: benchmarks/defences.md
      - Speed: benchmarks/speed.md
  - Architecture: architecture.md

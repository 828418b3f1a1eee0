site_name: GenFair
strict: true
use_directory_urls: false

# docs/site holds only the site's machinery. Its hook adds the pages, under their paths in the repository.
docs_dir: docs/site
exclude_docs: |
  hooks.py
  __pycache__/
hooks: [docs/site/hooks.py]
watch: [README.md, CONTRIBUTING.md, docs]

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]
extra_css: [manual.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      # The anchors that GitHub makes.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false

not_in_nav: /eval/
nav:
  - Home: README.md
  - Audit a system:
      - docs/reading-an-audit.md
      - docs/released-checkpoints.md
      - docs/served-models.md
      - docs/leaderboard.md
  - Train a model:
      - docs/demo.md
      - docs/your-own-data.md
      - docs/your-own-metric.md
      - docs/image-text-models.md
      - docs/predict.md
      - docs/reproducing-the-paper.md
  - Work in Python:
      - docs/python.md
      - docs/your-own-loop.md
  - Results:
      - docs/findings.md
      - docs/performance.md
  - Reference:
      - docs/audit.md
      - docs/stress.md
      - docs/studies.md
      - docs/statistics.md
      - docs/metrics.md
      - docs/data.md
      - docs/datasets.md
      - docs/method.md
      - docs/models.md
      - docs/recipes.md
      - recipes/README.md
      - docs/runs.md
      - docs/clusters.md
      - launch/README.md
      - docs/api.md
  - Develop GenFair:
      - CONTRIBUTING.md
      - docs/architecture.md

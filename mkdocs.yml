# Zensical reads this file.
site_name: mklrun
docs_dir: build/pages  # `make docs` fills it
site_dir: build/site
use_directory_urls: false

theme:
  font: false
  features: [content.code.copy, navigation.footer]
extra_css: [docs/site.css]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            inherited_members: false
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false

markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true

nav:
  - Home: README.md
  - Tutorials:
      - From a CSV file: docs/tutorial.md
      - Several views: docs/tutorial-views.md
      - A generalization study: docs/tutorial-generalization.md
  - Gallery: docs/gallery.md
  - How-to guides:
      - docs/choosing-a-method.md
      - docs/choosing-a-bound.md
      - docs/importance.md
      - docs/survival.md
      - docs/many-targets.md
      - docs/joins.md
      - docs/models.md
      - docs/nystrom.md
      - docs/cluster.md
      - docs/mmd.md
      - docs/python.md
      - docs/extending.md
      - docs/troubleshooting.md
  - Explanation:
      - docs/concepts.md
      - docs/statistics.md
      - docs/certificates.md
      - docs/margin-bounds.md
      - docs/kernel-sums.md
      - docs/solver.md
      - docs/queries.md
      - docs/performance.md
  - Reference:
      - docs/config.md
      - docs/data.md
      - docs/formats.md
      - docs/preprocess.md
      - docs/kernels.md
      - docs/methods.md
      - docs/nonlinear.md
      - docs/tuning.md
      - docs/evaluation.md
      - docs/bounds.md
      - docs/runs.md
      - docs/report.md
      - docs/api.md
      - docs/sources.md
      - docs/bibliography.md
  - Studies:
      - All studies: docs/studies.md
      - results/published/when-learning-helps/README.md
      - results/published/nonlinear-vs-uniform/README.md
      - results/published/noise-kernels/README.md
      - results/published/l1-vs-l2/README.md
      - results/published/splice/README.md
      - results/published/views/README.md
      - results/published/wheat/README.md
      - results/published/survival/README.md
      - results/published/fit-against-C/README.md
      - results/published/fit-against-n/README.md
      - results/published/generalization-against-m/README.md
      - results/published/complexity-against-m/README.md
      - results/published/kernel-sum/README.md
      - results/published/meyer-honorio/README.md
      - results/published/conditioning/README.md
      - results/published/certificates/README.md
      - results/published/pac-bayes/README.md
      - results/published/coverage/README.md
      - results/published/lanckriet-heart/README.md
      - results/published/simplemkl/README.md
      - results/published/bach/README.md
      - results/published/chapelle/README.md
      - results/published/weston/README.md
      - results/published/hyperkernels/README.md
      - results/published/ngrams/README.md
      - results/published/kmeans-queries/README.md
      - results/published/kernel-queries/README.md
  - docs/development.md
  - Data credits: mklrun/data/bundled/CREDITS.md
  - Changelog: CHANGELOG.md

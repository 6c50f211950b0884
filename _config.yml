title: secondorder
author: the secondorder contributors
copyright: "2026"
only_build_toc_files: true
bibtex_bibfiles: [references.bib]

execute:
  execute_notebooks: "off"  # papermill has run them

parse:
  myst_enable_extensions: [amsmath, colon_fence, dollarmath]

sphinx:
  config:
    # The whole list, because Jupyter Book's own adds Thebe, whose script fails on every page.
    extensions:
      - myst_nb
      - jupyter_book
      - sphinx_book_theme
      - sphinx_comments
      - sphinx_copybutton
      - sphinx_design
      - sphinx_external_toc
      - sphinx_togglebutton
      - sphinx-mathjax-offline
      - sphinxcontrib.bibtex
      - sphinx.ext.autodoc
      - sphinx.ext.napoleon
      - sphinx.ext.viewcode
      - secondorder.publishing.extension
    autodoc_member_order: bysource
    autodoc_preserve_defaults: true
    autodoc_typehints: none  # NumPy's ArrayLike alone would fill four lines
    bibtex_reference_style: author_year
    math_numfig: false  # equations are numbered by page
    myst_heading_anchors: 3
    nb_code_prompt_hide: Hide the code
    nb_code_prompt_show: Show the code
    nb_merge_streams: true
    nb_render_markdown_format: myst
    nitpick_ignore_regex: [["py:.*", ".*"]]  # types from other libraries have no page here
    templates_path: [_templates]
    html_context: {default_mode: auto}
    html_sidebars:
      "_modules/**": [navbar-logo.html, search-button-field.html]  # contents are slow to render
    html_title: secondorder
    html_theme_options:
      navbar_persistent: []  # without this, the phone menu is dead
      primary_sidebar_end: [whole-book.html]
      use_download_button: true
      use_fullscreen_button: false

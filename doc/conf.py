import sys
from pathlib import Path

import ca_learn

sys.path.insert(0, str(Path(__file__).parent))

project, release = "ca_learn", ca_learn.__version__
copyright = "the ca_learn developers"
extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
    "generated_tables",
]
exclude_patterns = ["_build", "generated/*.inc"]
default_role = "literal"
html_theme = "pydata_sphinx_theme"
html_title = "ca_learn"
html_static_path = ["_static"]
html_show_sourcelink = False
html_sidebars = {"performance": [], "changelog": []}
numpydoc_show_class_members = False
autodoc_typehints = "none"
autodoc_default_options = {"members": True, "inherited-members": "BaseEstimator,Mapping,tuple"}
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "ignore_pattern": "demo",
    "download_all_examples": False,
    "write_computation_times": False,
    "abort_on_example_error": True,
}


def skip_inherited_from_sklearn(app, what, name, member, skip, options):
    """Their docstrings link into scikit-learn's own manual."""
    return (
        skip
        or name.endswith("_request")
        or (getattr(member, "__module__", None) or "").startswith("sklearn")
    )


def setup(app):
    app.connect("autodoc-skip-member", skip_inherited_from_sklearn)

"""The part of `assess` and `write_report` without scores, which can overlap with the workers' start."""

from collections.abc import Mapping
from importlib import import_module

from rkhs_dask.evaluation.assess import DEV
from rkhs_dask.evaluation.key import Key, why_undefined
from rkhs_dask.report.templating import TEMPLATES

_CHART_MODULES = (
    "matplotlib.figure",
    "matplotlib.style",
    "matplotlib.backends.backend_svg",
    "matplotlib.backends.backend_pdf",
    "fontTools.subset",
)


def preload_report(keys: Mapping[str, Key]) -> None:
    """Fill the caches of `keys`, import the libraries that they call for, and compile the template."""
    for name, key in keys.items():
        key.precompute()
        if not why_undefined(key.trials.target):
            import_module("sklearn.linear_model" if name == DEV else "scipy.optimize")
    for module in _CHART_MODULES:
        import_module(module)
    for template in ("report.html.j2", "report.css"):
        TEMPLATES.get_template(template)

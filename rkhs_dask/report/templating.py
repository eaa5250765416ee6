"""The templates of the report and of the other pages. Whatever is put into them stays text."""

import jinja2

from rkhs_dask.report.text import printable

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("rkhs_dask.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=lambda value: printable(value) if type(value) is str else value,
    trim_blocks=True,
    lstrip_blocks=True,
)

"""The facts about an archive that its pages need."""

from collections.abc import Mapping
from typing import NamedTuple

from rkhs_dask.corpus.tables import Manifest
from rkhs_dask.storage.folder import Folder
from rkhs_dask.storage.inputs import InputFiles


class ReportContext(NamedTuple):
    """One archive. All mappings are keyed by the recording names that the user sees."""

    work: Folder
    manifest: Manifest
    """Empty if the source is a vector file."""
    recording_count: int
    """The number of usable recordings."""
    skipped: Mapping[str, str]
    inputs: InputFiles = InputFiles()
    """The files that no output may replace."""

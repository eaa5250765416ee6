"""Tables of segments from plain sources."""

from rkhs_dask.corpus.records import ManifestEntry
from rkhs_dask.corpus.segments import SegmentTable
from rkhs_dask.corpus.tables import Manifest


def create_table(sources):
    manifest = Manifest.from_entries(
        ManifestEntry(str(index), source, "") for index, source in enumerate(sources)
    )
    return SegmentTable.from_manifests([manifest])[0]

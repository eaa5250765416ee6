"""The values of the setting `extractor`."""

from rkhs_dask.component import Registry
from rkhs_dask.extractors.base import Extractor
from rkhs_dask.extractors.mfcc import Mfcc
from rkhs_dask.extractors.network import Network
from rkhs_dask.extractors.precomputed import Precomputed

EXTRACTORS = Registry(
    Extractor, "rkhs_dask.extractors", {"mfcc": Mfcc, "network": Network, "precomputed": Precomputed}
)

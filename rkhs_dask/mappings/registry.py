"""The values of the setting `mapping`."""

from rkhs_dask.component import Registry
from rkhs_dask.mappings.base import Mapping
from rkhs_dask.mappings.glds import Glds
from rkhs_dask.mappings.mean import FrameMean
from rkhs_dask.mappings.rkhs import Rkhs
from rkhs_dask.mappings.supervector import Supervector

MAPPINGS = Registry(
    Mapping, "rkhs_dask.mappings", {"rkhs": Rkhs, "glds": Glds, "supervector": Supervector, "mean": FrameMean}
)

"""The values of the setting `scorer`."""

from rkhs_dask.backends.base import BackEnd
from rkhs_dask.backends.cosine import Cosine
from rkhs_dask.backends.frame_svm import FrameSvm
from rkhs_dask.backends.gmm_ubm import GmmUbm
from rkhs_dask.backends.plda import Plda
from rkhs_dask.backends.svm import Svm
from rkhs_dask.backends.whitened import Whitened
from rkhs_dask.component import Registry

BACKENDS = Registry(
    BackEnd,
    "rkhs_dask.backends",
    {
        "svm": Svm,
        "cosine": Cosine,
        "whitened": Whitened,
        "plda": Plda,
        "gmm-ubm": GmmUbm,
        "frame-svm": FrameSvm,
    },
)

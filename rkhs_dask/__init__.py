"""Speaker verification over whole corpora with the RKHS sequence kernel, on Dask and Zarr."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rkhs_dask.api.archive import Archive
    from rkhs_dask.api.arrays import fit_backend
    from rkhs_dask.api.diarization import diarize
    from rkhs_dask.api.diarization_metrics import evaluate_diarization
    from rkhs_dask.api.embedding import BadRecordings, embed
    from rkhs_dask.api.evaluation import calibrate, evaluate, plot_det
    from rkhs_dask.api.experiment import Experiment
    from rkhs_dask.api.transformer import SequenceKernelMap
    from rkhs_dask.backends.base import BackEnd
    from rkhs_dask.errors import UserError
    from rkhs_dask.extractors.base import Extractor
    from rkhs_dask.inference.comparison import compare
    from rkhs_dask.inference.embeddings import Embedding
    from rkhs_dask.inference.verifier import Verifier
    from rkhs_dask.mappings.base import Mapping

__version__ = "0.3.0"
__all__ = [
    "Archive", "BackEnd", "BadRecordings", "Embedding", "Experiment", "Extractor", "Mapping",
    "SequenceKernelMap", "UserError", "Verifier", "calibrate", "compare", "diarize", "embed", "evaluate",
    "evaluate_diarization", "fit_backend", "plot_det",
]  # fmt: skip

_HOMES = {
    "Archive": "api.archive",
    "BackEnd": "backends.base",
    "Embedding": "inference.embeddings",
    "Experiment": "api.experiment",
    "Extractor": "extractors.base",
    "Mapping": "mappings.base",
    "SequenceKernelMap": "api.transformer",
    "UserError": "errors",
    "Verifier": "inference.verifier",
    "diarize": "api.diarization",
    "compare": "inference.comparison",
    "evaluate_diarization": "api.diarization_metrics",
    **dict.fromkeys(("BadRecordings", "embed"), "api.embedding"),
    **dict.fromkeys(("calibrate", "evaluate", "plot_det"), "api.evaluation"),
    "fit_backend": "api.arrays",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command and the workers load only what they need."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    """List the public names, for completion, without importing them."""
    return [*__all__, *(name for name in globals() if name.startswith("__"))]

from rkhs_dask.corpus.manifests.columns import texts
from rkhs_dask.corpus.manifests.trials import inspect_trials
from rkhs_dask.corpus.manifests.validation import ValidationErrors


def read_trials(path, columns=None):
    findings = ValidationErrors()
    listed = inspect_trials(path, columns, findings)
    findings.raise_any()
    return listed.trials


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def rows(trials):
    labels = [None] * len(trials) if trials.target is None else trials.target.tolist()
    return list(zip(texts(trials.model), texts(trials.test), labels, strict=True))

from rkhs_dask.corpus.load import inspect_corpus
from rkhs_dask.errors import Problems


def load_corpus(*arguments, **options):
    corpus, problems = inspect_corpus(*arguments, **options)
    if problems:
        raise Problems(problems)
    return corpus

"""Trials among simulated speakers, whose scores depend on who speaks."""

import numpy as np

from rkhs_dask.corpus.manifests.columns import texts
from rkhs_dask.corpus.records import Column, Trials
from rkhs_dask.evaluation.assess import Key


def full_key(speakers=20, models=2, tests=6, labelled=True):
    """Every model against every test. Ids are `<speaker>-m<i>` and `<speaker>-t<i>`."""
    model_names = [f"{s}-m{i}" for s in range(speakers) for i in range(models)]
    test_names = [f"{s}-t{i}" for s in range(speakers) for i in range(tests)]
    model, test = np.divmod(np.arange(len(model_names) * len(test_names), dtype=np.int32), len(test_names))
    target = model // models == test // tests if labelled else None
    trials = Trials(Column(model_names, model), Column(test_names, test), target)
    return Key(trials, model_gender=["mf"[i // models % 2] for i in range(len(model_names))])


def speakers_of(column):
    return np.array([int(name.split("-")[0]) for name in column.names])[column.codes]


def draw_scores(key, seed=0, separation=3.0):
    """Nontargets are N(0, 1) and targets N(separation, 1); half of each variance belongs to the speakers."""
    rng = np.random.default_rng(seed)
    model, test = speakers_of(key.trials.model), speakers_of(key.trials.test)
    sheep, wolf = rng.normal(size=(2, model.max() + 1))
    of_speakers = np.where(
        model == test, separation + sheep[model] * 0.5**0.5, (wolf[model] + wolf[test]) / 2
    )
    return (of_speakers + rng.normal(size=len(model)) * 0.5**0.5).astype(np.float32)


def reordered(key, order):
    """The same trials in another order, with ids numbered as a reader would meet them."""

    def column(old):
        names = texts(old, order)
        numbers = {name: i for i, name in enumerate(dict.fromkeys(names))}
        return Column(list(numbers), np.array([numbers[name] for name in names], np.int32))

    trials = key.trials
    model = column(trials.model)
    gender = dict(zip(trials.model.names, key.model_gender, strict=True))
    shuffled = Trials(model, column(trials.test), trials.target[order])
    return Key(shuffled, model_gender=[gender[name] for name in model.names])

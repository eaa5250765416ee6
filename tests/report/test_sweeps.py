from matplotlib.figure import Figure

from rkhs_dask.report.sweeps import Sweep


def drawn(*points):
    axes = Figure().add_subplot()
    sweep = Sweep({str(i): swept for i, (swept, _) in enumerate(points)})
    sweep.draw(axes, "eer", {str(i): {"eer": eer, "intervals": {}} for i, (_, eer) in enumerate(points)})
    return axes


def texts(labels):
    return [label.get_text() for label in labels]


def test_a_system_that_does_not_read_the_swept_number_is_a_level_line():
    axes = drawn(
        ({"kernel": "polynomial"}, 0.25), *(({"kernel": "rbf", "gamma": g}, g / 8) for g in (1, 2, 3))
    )
    assert texts(axes.get_xticklabels()) == ["1", "2", "3"]
    assert texts(axes.get_legend().get_texts()) == ["kernel = polynomial (any gamma)", "kernel = rbf"]
    assert [line.get_ydata().tolist() for line in axes.lines] == [[25, 25], [12.5, 25, 37.5]]


def test_a_system_that_does_not_read_the_swept_word_has_its_own_row():
    axes = drawn(({"preset": "glds"}, 0.2), *(({"preset": "rkhs", "strategy": s}, 0.1) for s in "abc"))
    assert texts(axes.get_yticklabels()) == ["a", "b", "c", "(not read)"]

"""Which column of a score file is which, where no header or user says so."""

from rkhs_dask.corpus.manifests.spoofs import find_label_columns, has_attacks
from rkhs_dask.corpus.manifests.table import Table
from rkhs_dask.corpus.manifests.words import GENDERS, LABELS, SIDES, SPOOF, is_number
from rkhs_dask.errors import UserError


def guess_columns(table: Table) -> list[str]:
    """Name the model, test, channel and score of a file that is joined to a key."""
    if table.width <= 3:
        score_first = table.mostly(0, _is_fraction) and not table.mostly(2, is_number)
        return ["score", "model", "test"] if score_first else ["model", "test", "score"]
    if table.width in (8, 9) and table.mostly(3, GENDERS.__contains__):
        return [*[""] * 4, "model", "test", *["channel"] * (table.width - 8), "", "score"]
    if table.width == 4:
        layouts = {
            ("model", "test", "score", ""): table.mostly(2, is_number) and _only_labels(table, 3),
            ("model", "test", "", "score"): _only_labels(table, 2) and table.mostly(3, is_number),
            ("model", "test", "channel", "score"): table.mostly(2, SIDES.__contains__),
        }
        fitting = [layout for layout, fits in layouts.items() if fits]
        if len(fitting) == 1:
            return list(fitting[0])
        if not fitting and _only_labels(table, 0) and table.mostly(3, is_number):
            return ["", "model", "test", "score"]
    if (
        table.width == 5
        and find_label_columns(table, [3])
        and table.mostly(4, is_number)
        and not table.mostly(2, lambda word: word in SIDES or is_number(word))
    ):
        return ["model", "test", "", "", "score"]  # as in the SASV challenge, with the attack and the label
    raise UserError(
        f"{table.path}: cannot tell which of its {table.width} columns is the score; "
        "add a header or name the columns, such as model,test,score,-"
    )


def guess_labelled_columns(table: Table, known: list[str], roles: list[str]) -> list[str]:
    """Complete the names `known` of a file that has its own labels. Columns without a role are conditions."""
    names = list(known)

    def free() -> list[int]:
        return [at for at, name in enumerate(names) if name not in roles]

    def assign(role: str, *candidates: list[int]) -> None:
        found = next(filter(None, candidates), [])
        if role in names:
            return
        if role == "label" and not found:
            raise UserError(f"{table.path}: has no column of labels; give a KEY that has them")
        if len(found) != 1:
            raise UserError(
                f"{table.path}: cannot tell which of its {table.width} columns is the {role}; "
                "name them with `score_columns=`, such as model,test,score,label"
            )
        names[found[0]] = role

    # A column of ones among three is likelier to be a model's id than the labels.
    plain = find_label_columns(table, free())
    others = [at for at in free() if table.mostly(at, LABELS.__contains__) and table.width != 3]
    assign("label", plain, [at for at in others if _only_labels(table, at)], others)
    numbers = [at for at in free() if table.mostly(at, is_number)]
    assign("score", [at for at in numbers if table.mostly(at, _is_fraction)], numbers)
    if len(ids := [at for at in free() if not has_attacks(table, at)]) >= 2 and not {"model", "test"} & set(
        names
    ):
        names[ids[0]], names[ids[1]] = "model", "test"
        if ids[2:3] == [2] and table.mostly(2, SIDES.__contains__):
            names[2] = "channel"
    return names


def _only_labels(table: Table, at: int) -> bool:
    return all(row[at].lower() in LABELS or row[at].lower() == SPOOF for row in table.sample)


def _is_fraction(word: str) -> bool:
    return "." in word and is_number(word)

"""The library names options as Python keywords, and the command line prints them as flags."""

import ast
import logging
import re
from pathlib import Path

import pytest
from typer.main import get_command
from typer.testing import CliRunner

import rkhs_dask
from rkhs_dask import Experiment, UserError
from rkhs_dask.cli.commands import prepare
from rkhs_dask.cli.main import app
from rkhs_dask.cli.messages import KEYWORD, FlagFormatter
from rkhs_dask.errors import BadRecording, Problems

PACKAGE = Path(rkhs_dask.__file__).parent
FORMATTER = FlagFormatter(get_command(app))


def list_options(command):
    options = [parameter for parameter in command.params if parameter.opts[0].startswith("--")]
    subcommands = getattr(command, "commands", {}).values()
    return options + [option for subcommand in subcommands for option in list_options(subcommand)]


def list_library_strings():
    """Return (location, text) for the strings outside `cli/`, except docstrings. A field becomes VALUE."""
    strings = []
    for path in sorted(set(PACKAGE.rglob("*.py")) - set(PACKAGE.glob("cli/**/*.py"))):
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        excluded = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            if isinstance(node, ast.JoinedStr):
                excluded.update(node.values)
                text = "".join(
                    part.value if isinstance(part, ast.Constant) else "VALUE" for part in node.values
                )
            elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in excluded:
                text = node.value
            else:
                continue
            strings.append((f"{path.relative_to(PACKAGE)}:{node.lineno}", text))
    return strings


@pytest.fixture
def invoke_validate(tmp_path, monkeypatch):
    """Return a function that runs `validate` with a replacement for `Experiment.validate`."""
    (config := tmp_path / "config.toml").write_text('[data]\nbackground = "b"\n')

    def invoke(validate, *arguments):
        monkeypatch.setattr(Experiment, "validate", lambda _: validate())
        return CliRunner().invoke(app, ["validate", str(config), *arguments])

    return invoke


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("name them with `columns=`", "name them with --columns"),
        ("`skip_bad=True` skips them", "--skip-bad skips them"),
        ("give `pattern=^([^_]+)_`.", "give --pattern ^([^_]+)_."),
        ("give `allow_modules=plugin`, or", "give --allow-module plugin, or"),
        ("give `allow_module=plugin`", "give --allow-module plugin"),
        ("with `changes=cluster.kind=local`", "with --set cluster.kind=local"),
        ("`speakers=` (or `eval_speakers=`): lines", "--speakers (or --eval-speakers): lines"),
        ("(`format=npy`)\n`only=`: none", "(--format npy)\n--only: none"),
    ],
)
def test_keywords_become_flags(message, expected):
    assert FORMATTER.format_message(message) == expected


@pytest.mark.parametrize(
    "message",
    [
        'set `network = "net.onnx"` or `front_end`',
        "pass `client=` or `unknown=True`",
        "`config=` is an argument",
        "`skip_bad=False` has no flag",
        "columns=a and pattern=b",
        "no system '`columns=`'",
        "audio/`columns=`: no such file",
        "`columns=`.wav: no such file",
    ],
)
def test_other_text_is_unchanged(message):
    assert FORMATTER.format_message(message) == message


def test_a_parameter_name_has_the_same_flag_in_every_command():
    for option in list_options(get_command(app)):
        assert FORMATTER.format_message(f"`{option.name}=`") == option.opts[0]


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (UserError("give `channel=`"), "give --channel"),
        (BadRecording("give `channel=`", transient=True), "give --channel"),
        (Problems(["a:1: give `channel=`", "a:2: give `root=`"]), "a:1: give --channel\na:2: give --root"),
    ],
)
def test_errors_have_flags_and_keep_their_type(invoke_validate, error, expected):
    def raise_error():
        raise error

    assert invoke_validate(raise_error).exception is error
    assert str(error) == expected


def test_a_command_without_the_option_names_its_config_key(invoke_validate):
    result = invoke_validate(lambda: ["set `front_end=`, or `segmentation=none`"])
    assert result.stdout.startswith('set `systems.NAME.front_end`, or `diarization.segmentation = "none"`\n')


def test_problem_lines_have_flags(invoke_validate):
    result = invoke_validate(lambda: ["a:1: give `channel=`"])
    assert (result.exit_code, result.stdout) == (1, "a:1: give --channel\n1 problem(s).\n")


def test_each_warning_is_printed_once_with_flags(invoke_validate):
    def log_warning():
        for _ in range(2):
            logging.getLogger("rkhs_dask").warning("%s: `replace=True` enrols them anew", "100%")
        return []

    for _ in range(2):
        assert invoke_validate(log_warning).stderr == "warning: 100%: --replace enrols them anew\n"


def test_a_malformed_change_names_its_flag(invoke_validate):
    message = str(invoke_validate(list, "--set", "degree").exception)
    assert message == "--set takes KEY=VALUE, as in --set systems.paper.degree=5, not 'degree'"


@pytest.mark.parametrize(("root", "prefix"), [(app, ["prepare"]), (prepare.app, [])])
def test_subcommands_of_prepare_have_flags(tmp_path, monkeypatch, root, prefix):
    def check_year(_):
        logging.getLogger("rkhs_dask").warning("see `only=`")
        raise UserError("give `year=`")

    monkeypatch.setattr("rkhs_dask.corpus.recipes.nist_years.check_year", check_year)
    result = CliRunner().invoke(root, [*prefix, "nist", "root", str(tmp_path / "out"), "--background", "b"])
    assert (str(result.exception), result.stderr) == ("give --year", "warning: see --only\n")


def test_the_library_names_no_flags():
    flags = {option.opts[0] for option in list_options(get_command(app))}
    violations = [
        f"{location}: {flag}"
        for location, text in list_library_strings()
        for flag in re.findall(r"(?<![\w-])--[a-z][a-z0-9-]*", text)
        if flag in flags
    ]
    assert violations == []


def test_the_library_writes_keywords_as_whole_words():
    """`KEYWORD` skips a keyword that touches other text, as in `columns=`'s."""
    violations = [
        location
        for location, text in list_library_strings()
        if len(re.findall(r"`[a-z][a-z0-9_]*=[^\s`]*`", text)) != len(KEYWORD.findall(text))
    ]
    assert violations == []

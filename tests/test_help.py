"""Each command's help is its manual, so it must fit a terminal and its examples must parse."""

import re
import shlex

import pytest

from clipaug.tools.cli import main, make_parser


@pytest.mark.parametrize("command", ["", "preview", "info", "tune", "cache"])
def test_help_fits_and_its_examples_parse(command, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("NO_COLOR", "1")
    with pytest.raises(SystemExit):
        main([*command.split(), "--help"])
    text = capsys.readouterr().out
    after_usage = text.split("\n\n", 1)[1]
    assert max(map(len, after_usage.splitlines())) < 80
    examples = re.findall(r"^  clipaug (.*)", text, re.MULTILINE)
    assert bool(examples) == ("Examples:" in text)
    for example in examples:
        assert make_parser().parse_args(shlex.split(example)).command == command

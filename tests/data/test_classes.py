"""A label names the class that its class file means, or the file is refused."""

import numpy as np
import pytest

import clipaug as ca

NUMBERED = {1: "bend", 3: "kneel", 4: "dance, slow", 5: "fall"}


@pytest.fixture
def names(tmp_path):
    def names(classes, *labels):
        """The classes that a list with these labels is given."""
        (tmp_path / "classes.txt").write_text(classes)
        (tmp_path / "list.txt").write_text("".join(f"a.mp4\t{label}\n" for label in labels))
        dataset = ca.VideoDataset.from_list(tmp_path / "list.txt", classes=tmp_path / "classes.txt")
        return [dataset.classes[label] for label in dataset.labels]

    return names


@pytest.mark.parametrize(
    ("header", "line"),
    [
        *(("", f"{{0}}{gap}{{1}}") for gap in (": ", ":", ". ", ") ", " - ", "=", " = ", "\t")),
        *(("", f"{{1}}{gap}{{0}}") for gap in (": ", "=", " ", ";")),
        ("names:\n", "  {0}: {1}"),
        ("", '{0}: "{1}",'),
        (",id,name\n", '{2},{0},"{1}"'),
        ("count;name;label_id\n", "1{2};{1};{0}"),
        ("", "7;{0};{1}"),
    ],
)
def test_numbered_classes(names, header, line):
    lines = (line.format(*pair, at) for at, pair in enumerate(NUMBERED.items()))
    assert names(header + "\n".join(lines), 3, 4, 1) == ["kneel", "dance, slow", "bend"]


@pytest.mark.parametrize(
    "text",
    [
        '["bend", "kneel"]',
        '{\n  "kneel": 1,\n  "bend": "0"\n}',
        '{"1": "kneel", "0": "bend"}',
        "action_name\nbend\nkneel",
        "Class Name\nbend\nkneel",
        "# action\nbend\nkneel",
        "```text\nbend\nkneel\n```",
        "bend,\nkneel,",
    ],
)
def test_classes_from_zero(names, text):
    assert names(text, 1, 0) == ["kneel", "bend"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        *(
            (f"{heading}\nbend\nkneel", "line 1: .* may be a heading or class 0")
            for heading in ("action", "Activities", "Our classes", "0", "My set\n", "Posen:")
        ),
        ("name,description\nbend,low\nkneel,lower", "line 1: .* may be a heading"),
        ('name\n"bend\nlow"\nkneel', "line 2: the name runs on"),
        ("1-bend\n0-kneel", "line 1: '1-bend' may be a name, or a number and one"),
        ("name,count\nbend,1\nkneel,0", "line 2: cannot tell which column numbers"),
        ("0,1,bend\n1,0,kneel", "line 1: cannot tell which column numbers"),
        ("bend\nkneel\ntake 0\nformula 1", "line 1: expected a number and a name"),
        ("1 bend\nkneel\n0 fall", "line 2: expected a number and a name"),
        ('{\n"bend": 0,\n"kneel" 1}', "line 3: not a JSON list or dict"),
        ('[{"id": 0}]', "line 1: not a JSON list or dict"),
    ],
)
def test_unclear_class_files_are_refused(names, text, message):
    with pytest.raises(ValueError, match=rf"classes\.txt, {message}"):
        names(text, 1, 0)


@pytest.mark.parametrize(
    "classes", [["action", "drama"], ["001.bend", "002.sit"], ["1: a", "3: b"]]
)
def test_a_line_that_is_used_as_a_label_is_a_name(names, tmp_path, classes):
    assert names("\n".join(classes), *classes) == classes
    for name in classes:
        (tmp_path / "videos" / name).mkdir(parents=True)
        (tmp_path / "videos" / name / "a.mp4").touch()
    file = tmp_path / "classes.txt"
    assert ca.VideoDataset.from_folder(tmp_path / "videos", classes=file).classes == classes
    assert ca.VideoDataset(["a", "b"], classes, classes=file).classes == classes


def test_integers_in_python_name_numbered_classes():
    def labels(given, classes):
        return ca.VideoDataset(["a"] * len(given), given, classes=classes).labels.tolist()

    assert labels([3, 1, -1], NUMBERED) == [1, 0, -1]
    assert labels(np.array([5], np.uint64), NUMBERED) == [3]
    from_one = {1: "bend", 2: "kneel", 3: "fall"}
    assert labels([1, 3], from_one) == labels([0, 2], from_one) == [0, 2]
    assert labels(["1", "2"], from_one) == [0, 1]
    for unclear in ([1, 2], [0, 3]):
        with pytest.raises(ValueError, match="cannot tell whether the labels count from 0"):
            labels(unclear, from_one)

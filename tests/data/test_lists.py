"""List files as people save them read like a clean one, or say what is wrong and where."""

import random
import re
import tracemalloc
import warnings

import pytest

import clipaug as ca


@pytest.fixture
def read(tmp_path):
    def read(text, name="list.txt", files=(), **options):
        for file in files:
            (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / file).mkdir(exist_ok=True) if file.endswith("/") else (
                tmp_path / file
            ).touch()
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        dataset = ca.VideoDataset.from_list(tmp_path / name, **options)
        paths = [dataset.path(at).removeprefix(f"{tmp_path}/") for at in range(len(dataset))]
        return list(zip(paths, dataset.labels.tolist(), strict=True)), dataset.classes

    return read


WANTED = [("run/a.mp4", 0), ("run/take 2, é.avi", 12), ("jump/c;d.MP4", 3)]
CLEAN = "run/a.mp4 0\nrun/take 2, é.avi 12\njump/c;d.MP4 3\n"
TABS = "run/a.mp4\t0\nrun/take 2, é.avi\t12\njump/c;d.MP4\t3\n"
COMMAS = 'run/a.mp4,0\n"run/take 2, é.avi",12\njump/c;d.MP4,3\n'
SEMICOLONS = 'run/a.mp4;0\nrun/take 2, é.avi;12\n"jump/c;d.MP4";3\n'
BODIES = {" ": CLEAN, "\t": TABS, ",": COMMAS, ";": SEMICOLONS}
SAVED = {
    "clean": lambda text, gap: text,
    "bom": lambda text, gap: f"\ufeffpath{gap}label\n{text}",
    "crlf": lambda text, gap: text.replace("\n", "\r\n"),
    "cr": lambda text, gap: text.replace("\n", "\r"),
    "no last newline": lambda text, gap: text.rstrip(),
    "blank lines": lambda text, gap: "\n" + text.replace("\n", f"\n \n{gap}{gap}\n"),
    "separator at the end": lambda text, gap: text.replace("\n", f"{gap}\n"),
    "indented": lambda text, gap: "  " + text.replace("\n", " \n  "),
    "backslashes": lambda text, gap: text.replace("/", "\\"),
    "header": lambda text, gap: f"Video_Path{gap}Label\n{text}",
    "own header": lambda text, gap: f"Datei{gap}Klasse\n{text}",
    "title": lambda text, gap: f"Video list\nExported 2024\n\n{text}",
    "title and header": lambda text, gap: f"Videos{gap}\nvideo{gap}label\n{text}",
    "comments": lambda text, gap: f"# made by a.mp4.py\n{text}# 3 videos\n",
    "floats": lambda text, gap: text.replace("\n", ".0\n"),
    "joined": lambda text, gap: (
        f"path{gap}label\n" + text.replace("\n", f"\n\ufeffpath{gap}label\n", 1)
    ),
}


@pytest.mark.parametrize("gap", BODIES)
@pytest.mark.parametrize("saved", SAVED)
def test_every_spelling_reads_alike(read, saved, gap):
    assert read(SAVED[saved](BODIES[gap], gap)) == (WANTED, None)


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("a, b.mp4 3", [("a, b.mp4", 3)]),
        ("a.mp4\t1\nb.mp4   2\nc.mp4 3", [("a.mp4", 1), ("b.mp4", 2), ("c.mp4", 3)]),
        ('"a b.mp4" 1\n"c d" 2', [("a b.mp4", 1), ("c d", 2)]),
        ("#1_clap.avi 4", [("#1_clap.avi", 4)]),
        ("a.mp4\nb c.mp4", [("a.mp4", -1), ("b c.mp4", -1)]),
        ("3,a.mp4\n4,b.mp4", [("a.mp4", 3), ("b.mp4", 4)]),
        ("label path\n3 a b.mp4", [("a b.mp4", 3)]),
        (",label,split,path\n0,5,val,a.mp4", [("a.mp4", 5)]),
        ('path,note,label\na.mp4,"two\nlines",1\nb.mp4,,2', [("a.mp4", 1), ("b.mp4", 2)]),
        ("/mnt/a.mp4 1", [("/mnt/a.mp4", 1)]),
        ("odd/first.xyz 1\na.mp4 2\nb.mp4 3", [("odd/first.xyz", 1), ("a.mp4", 2), ("b.mp4", 3)]),
        ("x/a 30 1\nx/b c 45 2", [("x/a", 1), ("x/b c", 2)]),
        ("Frames of 2 sets\n101 30 1\n102 45 2", [("101", 1), ("102", 2)]),
        ("x/a,30,1\nx/b c,45,2", [("x/a", 1), ("x/b c", 2)]),
        ("path label split\na b.mp4 3 val\nc d 4 val", [("a b.mp4", 3), ("c d", 4)]),
        ("id,label\n17,run\n18,jump", [("17", 1), ("18", 0)]),
        ("path num_frames label\na.mp4 30 1", [("a.mp4", 1)]),
        ("0,1\na.mp4,3", [("a.mp4", 3)]),
        ("dir/file,label\na.mp4,3", [("a.mp4", 3)]),
        ("a,run\nb,video\nc,run", [("a", 0), ("b", 1), ("c", 0)]),
        ("a;x, y\nb;z, w\nc;q\nd;q, r", [("a", 2), ("b", 3), ("c", 0), ("d", 1)]),
        ("path,caption,label\na,see x.mp4 now,1\nb,see y.mp4 now,2", [("a", 1), ("b", 2)]),
        ("path,class_id,class_name\na.mp4,4,run\nb.mp4,2,sit", [("a.mp4", 4), ("b.mp4", 2)]),
    ],
)
def test_forms(read, text, wanted):
    assert read(text)[0] == wanted


def test_the_disk_tells_a_number_in_a_name_from_a_length(read):
    assert read("take 2 7", name="a.txt")[0] == [("take", 7)]
    assert read("take 2 7", files=["take 2/"])[0] == [("take 2", 7)]
    assert read("take 2 30 7")[0] == [("take 2", 7)]
    assert read("take 2")[0] == [("take 2", -1)]
    assert read("a,b 7", files=["a,b/"])[0] == [("a,b", 7)]


def test_names_are_numbered_in_sorted_or_given_order(read):
    text = "a.mp4 playing guitar\nb.mp4 jump\nc.mp4 playing\xa0guitar"
    entries, classes = read(text)
    assert ([label for _, label in entries], classes) == ([1, 0, 1], ["jump", "playing guitar"])
    entries, _ = read(text, classes=["playing guitar", "run", "jump"])
    assert [label for _, label in entries] == [0, 2, 0]
    assert read("a.mp4,180\nb.mp4,ollie", classes=["ollie", "180"])[0] == [
        ("a.mp4", 1),
        ("b.mp4", 0),
    ]


def test_columns_by_name_or_position(read):
    assert read("id,uri,verb\n7,a.mp4,2", columns=("uri", "verb"))[0] == [("a.mp4", 2)]
    assert read("path,caption\na.mp4,a cat", columns=("path", None))[0] == [("a.mp4", -1)]
    assert read("a b.mp4 300 2", columns=(0, 2))[0] == [("a b.mp4", 2)]


def test_a_class_with_a_columns_name_makes_no_header(read):
    assert read("a,drama,val\nb,action,val", columns=(0, 1))[0] == [("a", 1), ("b", 0)]


def test_ucf101(read, tmp_path):
    (tmp_path / "classInd.txt").write_bytes(b"1 Apply\r\n2 Archery\r\n3 Bowling\r\n")
    wanted = [("Apply/v_1.avi", 0), ("Bowling/v_2.avi", 2)], ["Apply", "Archery", "Bowling"]
    assert read("Apply/v_1.avi 1\r\nBowling/v_2.avi 3\r\n", "trainlist01.txt") == wanted
    assert read("Apply/v_1.avi\r\nBowling/v_2.avi\r\n", "testlist01.txt") == wanted
    assert read("Apply/v_1.avi 1", "mine.txt") == ([("Apply/v_1.avi", 1)], None)
    with pytest.raises(ValueError, match="line 1: '0' is neither the name nor the number"):
        read("Apply/v_1.avi 0", "mine.txt", classes=tmp_path / "classInd.txt")


@pytest.mark.parametrize(
    "text",
    [
        "zumba\nair drumming, fast\n",
        "name\nzumba\nair drumming, fast\n",
        'id,name\n0,zumba\n1,"air drumming, fast"\n',
        "Classes;\nname;id\nair drumming, fast;1.0\nzumba;0.0\n",
        "\ufeff1 zumba\r\n\r\n2 air drumming, fast\r\n",
        "zumba 0\nair drumming, fast 1",
    ],
)
def test_class_files(read, tmp_path, text):
    (tmp_path / "classes.txt").write_bytes(text.encode())
    found = read("a.mp4 zumba", classes=tmp_path / "classes.txt")
    assert found == ([("a.mp4", 0)], ["zumba", "air drumming, fast"])


@pytest.mark.parametrize(
    "file",
    [
        "-3B32lodo2M_000059_000069.mp4",
        "val/air_drumming/-3B32lodo2M_000059_000069.mkv",
        "air drumming/-3B32lodo2M.mp4",
    ],
)
@pytest.mark.filterwarnings("ignore:.*the times")
def test_kinetics(read, file):
    text = (
        "label,youtube_id,time_start,time_end,split\n"
        "air drumming,-3B32lodo2M,59,69,val\nabseiling,0wR5jVB-WPk,417,427,val\n"
    )
    entries, classes = read(text, files=[file])
    assert entries == [(file, 1), ("0wR5jVB-WPk_000417_000427.mp4", 0)]
    assert classes == ["abseiling", "air drumming"]
    assert read("youtube_id,time_start,time_end,split\n-3B32lodo2M,59,69,test")[0] == [(file, -1)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n \n", "lists nothing"),
        ("path,label\n", "line 1: a header with nothing below"),
        ("a.mp4 1\né.mp4 2".encode("cp1252"), "line 2: not UTF-8"),
        ("a.mp4 1".encode("utf-16"), "line 1: not UTF-8"),
        ("a.mp4 1".encode("utf-16-le"), "line 1: a zero byte"),
        ('[{"path": "a.mp4"}]', "line 1: this looks like JSON"),
        ('{"a.mp4": 1}', "line 1: which of .* holds the videos"),
        ('{"path": "a.mp4"}\n{"path": "b.mp4"', "line 2: not valid JSON"),
        ('{"path": "a.mp4"}\n[1]', "line 2: .* is not an object"),
        ('{"path": "a.mp4"}\n{"caption": "x"}', "line 2: the path is missing"),
        ("path,start,end\na.mp4,0,1\na.mp4,soon,2", "line 3: the start 'soon' is not seconds"),
        ("path,start,end\na.mp4,0,1\na.mp4,3,2", "line 3: .* does not end after it starts"),
        ("path,start_frame,end_frame\na,0,1\na,0.5,2", "line 3: .* not a whole number of frames"),
        ("path,label,start_pts,end_pts\na.mp4,0,0,1\na.mp4,1,1,2", "line 3: .*comes again"),
        ("a.mp4\nb.mp4 1\nc.mp4 2", "line 1: found 1 column"),
        ("x/a\nx/b 1\nx/c 2", "line 1: found 1 column"),
        ("x/a 30 1\nx/b 2\nx/c 40 2", "line 2: found 2 column"),
        ("path,label\n\na.mp4,\n", "line 3: the label is missing"),
        ("path,label\na.mp4,1\nb,c.mp4,2", "line 3: found 3 column.*quotes"),
        ('a.mp4,1\n"b.mp4,2\nc.mp4,3', "line 2: not valid CSV"),
        ("a.mp4 1\nb.mp4 l\nc.mp4 2", "line 2: the label 'l' is not a whole number"),
        ("a.mp4 0.5\nb.mp4 1.5", "line 1: the label '0.5' is not a whole number"),
        (f"a.mp4 {10**20}", "line 1: the label '10+' is not a whole number"),
        ("a.mp4,cat\nb.mp4,dog\nc.mp4,7", "line 3: the label '7' is a number among names"),
        ("a.mp4 1 3\nb.mp4 2 5", r"line 1: cannot tell which column.*columns=\(path, label\)"),
        ("a.mp4 3 train\nb.mp4 2 val", "line 1: cannot tell which column"),
        ("a.mp4 0.5 2.5 3", "line 1: cannot tell which column"),
        ("path,verb,noun\na.mp4,1,2", "line 1: cannot tell which column .* is the label"),
        ("path,label,label\na.mp4,1,2", "line 1: two columns are named 'label'"),
        ("x/my clip run\nx/b jump", "line 1: cannot tell where the path ends"),
        ("a 2 1\nb 2 3 5", "line 2: cannot tell where the path ends.*several"),
        ("path frames label\na 2 1\nb 2 3 5", "line 3: cannot tell where the path ends"),
        ("a 0.5 2.5 3", "line 1: cannot tell which column"),
        ("a.mp4,1;2\nb.mp4,3;4", "line 1: the label '1;2' is not a whole number"),
        ('a.mp4,"[1, 2]"', "line 1: the label '.1, 2.' is not a whole number"),
        ("AAA,Hall,cup;door", "line 1: cannot tell whether ';' or ','.*header"),
        ("a.mp4,train\nb.mp4,val", "line 1: .*names of splits"),
        ("x/a,3,train\nx/b,2,val", "line 1: .*names of splits"),
        ("vid,start,end\na,0,10", "line 1: cannot tell which column"),
        ("vid,duration\na.mp4,10", "line 1: cannot tell which column"),
        ("path,category,action\na.mp4,gym,run\nb.mp4,gym,sit", "line 1: cannot tell which column"),
        ("abc,3\nb.mp4,1\nc.mp4,2", "line 1: 'abc,3' may be a heading or a missing video"),
        (";run\n22;sit\n33;hop", "line 1: ';run' may be a heading or a missing video"),
        ("Datei,Klasse\nv1,run\nv2,sit", "line 1: 'Datei,Klasse' may be a heading"),
        ("path,label\na.mp4,1\nTotal,1", "line 3: 'Total' is a sum"),
        ("label,youtube_id,time_start,time_end\nx,abc,1,11", "line 2: .*abc_000001_000011"),
        ("label,youtube_id,time_start,time_end\nx,abc,0:01,11", "line 2: the time '0:01'"),
    ],
)
def test_faults_are_named(read, text, message):
    with pytest.raises(ValueError, match=rf"list\.txt.* {message}"):
        read(text)


def test_a_list_that_is_missing_or_huge(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"none\.txt is not a file"):
        ca.VideoDataset.from_list(tmp_path / "none.txt")
    with open(tmp_path / "film.mp4", "wb") as file:
        file.truncate((1 << 30) + 1)
    with pytest.raises(ValueError, match="larger than 1 GiB"):
        ca.VideoDataset.from_list(tmp_path / "film.mp4")


@pytest.mark.filterwarnings("ignore:.*the times")
def test_any_text_is_read_or_refused_by_name(read, tmp_path):
    pieces = [
        *" \t\n\n,;|\"'#\\/0.",
        "a.mp4",
        "path",
        "label",
        "youtube_id",
        "time_start",
        "x",
        "7",
    ]
    rng = random.Random(0)
    for _ in range(1500):
        text = "".join(rng.choices(pieces, k=rng.randrange(14)))
        options = rng.choice([{}, {}, {"classes": tmp_path / "list.txt"}, {"columns": (0, 1)}])
        try:
            entries, _ = read(text, **options)
            outcome = "list.txt" * len(entries)
        except ValueError as error:
            outcome = str(error)
        assert "list.txt" in outcome, text


@pytest.mark.parametrize("header", ["", "video_id;label\n"])
def test_names_without_their_suffix(read, header):
    found, _ = read(f"{header}1;3\n22;4\nx/v1.2;5\n9;6", files=["1.webm", "22.MP4", "x/v1.2.avi"])
    assert found == [("1.webm", 3), ("22.MP4", 4), ("x/v1.2.avi", 5), ("9", 6)]
    assert read("1;3", files=["1/"])[0] == [("1", 3)]


def test_a_name_that_fits_two_videos_is_refused(read):
    with pytest.raises(ValueError, match=r"line 2: this may be b\.mp4 or b\.npy"):
        read("a;1\nb;2", files=["a.mp4", "b.mp4", "b.npy"])


@pytest.mark.parametrize(
    "text",
    [
        "path,label,start,end\na.mp4,0,1,5",
        "path,label,timestamp\na.mp4,0,5",
        "path,label,start_pts,end_pts\na.mp4,0,0,9000",
        "path,label,start,end\na.mp4,0,2024-05-01,2024-05-02",
        "path,label,start,clip_start,end\na.mp4,0,0,1,2",
    ],
)
def test_times_are_never_dropped_in_silence(read, text):
    with pytest.warns(UserWarning, match=r"line 1: the times .* are not read.*start=") as warned:
        assert read(text)[0] == [("a.mp4", 0)]
    assert warned[0].filename == __file__
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert read(text, columns=(0, 1))[0] == read(text, start=None)[0] == [("a.mp4", 0)]


def test_kinetics_videos_that_may_be_uncut(read):
    text = "label,youtube_id,time_start,time_end\nrun,abc,1,11\n"
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert len(read(text + "sit,abc,20,30", files=["abc_000001_000011.mp4"])[0]) == 2
    with pytest.warns(UserWarning, match=r"the times \(time_start, time_end\) are not read"):
        assert read(text.replace("abc", "xyz"), files=["xyz.mp4"])[0] == [("xyz.mp4", 0)]


def test_no_column_is_advised_as_the_label(read):
    with pytest.raises(ValueError, match=r"line 1: .*columns=\(path, label\)") as raised:
        read("a.mp4 1 0 10")
    assert not re.search(r"columns=\(\d", str(raised.value))
    assert read("a.mp4 1 0 10", columns=(0, 1))[0] == [("a.mp4", 1)]


@pytest.mark.parametrize("columns", [("id", "scene"), (0, 1), (0, "scene")])
@pytest.mark.parametrize("objects", ["cup;door", "cup|door", "cup;door;bed", "cup\tdoor"])
def test_other_separators_inside_cells(read, objects, columns):
    text = f"id,scene,objects\nAAA,Hall,{objects}\nBBB,Attic,{objects}"
    assert read(text, columns=columns) == ([("AAA", 1), ("BBB", 0)], ["Attic", "Hall"])


def test_the_disk_tells_the_separator(read):
    assert read("a,b;3", files=["a,b/"])[0] == [("a,b", 3)]
    assert read("7;put a, b", files=["7.webm"]) == ([("7.webm", 0)], ["put a, b"])


def test_a_path_never_swallows_a_label(read):
    for text in ("a 2 1\nb 2 3 5", "a run\nb high jump"):
        with pytest.raises(ValueError, match="line 2: cannot tell where the path ends"):
            read(text, files=["a/", "b/"])
    # The second is missing, wherever its name ends.
    assert read("take 1 30 7\ntake 2 30 8", files=["take 1/"])[0] == [("take 1", 7), ("take 2", 8)]


def test_a_late_line_is_held_to_the_first_ones(read):
    with pytest.raises(ValueError, match="line 1001: cannot tell where the path ends"):
        read("a 2 1\n" * 1000 + "b 2 3 5")


@pytest.mark.parametrize(
    ("header", "times"), [("path,label", ""), ("path,label,start,end", ",0,10")]
)
def test_memory_is_a_few_times_the_files_size(tmp_path, header, times):
    rows = (f"class_{at % 400}/{at:07}.mp4,{at % 400}{times}\n" for at in range(20_000))
    size = (tmp_path / "list.csv").write_text(f"{header}\n{''.join(rows)}")
    tracemalloc.start()
    try:
        dataset = ca.VideoDataset.from_list(tmp_path / "list.csv", columns=("path", "label"))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert dataset.labels.tolist() == [at % 400 for at in range(20_000)]
    assert peak < 5 * size


def test_hmdb_splits_are_not_labels(read):
    with pytest.raises(ValueError, match="line 1: in HMDB51's lists the number is a split"):
        read("a.avi 1 \nb.avi 2 \n", "run_test_split1.txt")
    assert read("a.avi 1 \n", "run_test_split1.txt", columns=(0, 1))[0] == [("a.avi", 1)]

"""Every row of a table is read, or counted in a note, or the file is refused with its line."""

import gzip
import random
import re
import warnings

import numpy as np
import pytest

import vkcompute as vkc
from vkcompute.formats.tables import rows
from vkcompute.geo.io import read_samples, read_targets

LIKE = vkc.geo.Samples(np.zeros((1, 2)), np.zeros(1), "v")
# Text that says nothing about where a row ends, and text that may mislead. A | stands for the delimiter.
HARMLESS = ['6"', "5'6\"", '"a|b"', '"say ""hi"""', '"two\nlines"', '"one\n\n# three"', '"a\r\nb"', "a#b", "50%", "#7"]
HARMLESS += ["#N/A", "NA", "é"]
AWKWARD = ['"', '"', '"', '"open', 'shut"', '""', '"""', "#", "#A1", "# 5", "%", "%5", "//", "//x", "#WERT!", "\0"]
AWKWARD += ["a\vb", "a\u2028b", "a\x85#", "\f", "a\rb", "a\nb", "", "a|b", '"see\n1|2|3|4|5"', '"7|8\n9"', "x # y"]


def read_cloud(path):
    with warnings.catch_warnings(record=True, action="always") as caught:
        cloud = vkc.mesh.read_points(path)
    assert [str(each.message) for each in caught] == list(cloud.notes)
    return cloud


READERS = {
    "samples": ("a.csv", lambda path: read_samples(path, "z")),
    "packed": ("a.csv.gz", lambda path: read_samples(path, "z")),
    "gslib": ("a.dat", lambda path: read_samples(path, "z")),
    "targets": ("a.csv", lambda path: read_targets(path, LIKE)),
    "cloud": ("a.xyz", read_cloud),
}


@pytest.fixture
def read(tmp_path):
    def run(text, reader="samples"):
        name, function = READERS[reader]
        (tmp_path / name).write_bytes(gzip.compress(text.encode()) if reader == "packed" else text.encode())
        return function(tmp_path / name)

    return run


def random_table(rng, reader, is_harmless):
    """Its text, and the x and y of its rows."""
    delimiter = " " if reader == "gslib" else rng.choice(",,;\t| ")
    names = ["x", "y", "z"][: rng.choice((2, 3)) if reader == "targets" else 3]
    for name in rng.sample(("id", "rock", "note"), rng.randint(1, 3)):
        names.insert(rng.choice((0, len(names), rng.randrange(len(names)))), name)
    oddities = rng.sample(HARMLESS if is_harmless else HARMLESS + AWKWARD, rng.randint(1, 3))
    share, places, lines = rng.choice((0.05, 0.2, 0.4)), [], []
    for at in range(rng.randint(8, 30)):
        places.append([1000.5 + at, 2000.25 + rng.randrange(999)])
        numbers = {"x": places[-1][0], "y": places[-1][1], "z": rng.randrange(99)}
        cells = [str(numbers.get(name, rng.choice(oddities) if rng.random() < share else f"B{at}")) for name in names]
        line = "|".join(cells)
        if not is_harmless and rng.random() < 0.03:
            blank = "|".join(rng.choice(("", "#N/A")) if name in numbers else f"B{at}" for name in names)
            line = rng.choice((f"#{line}", f"# {line}", f"% {line}", f"{line}|extra", "|".join(cells[:-1]), blank))
        lines += [line, *rng.choice([[]] * 9 + [[""], ["# a remark"], ['// a 6" remark']])]
    head = ["Title", str(len(names)), *names] if reader == "gslib" else [rng.choice(("", "", "#")) + "|".join(names)]
    ending = rng.choice(("\n", "\n", "\r\n", "\r"))
    return (ending.join(head + lines) + rng.choice((ending, ""))).replace("|", delimiter), places


@pytest.mark.parametrize("reader", READERS)
def test_every_row_is_accounted_for(read, reader, monkeypatch):
    rng, opened = random.Random(reader), 0
    for _ in range(100):
        monkeypatch.setattr(rows, "_BLOCK_CHARACTERS", rng.choice((60, 1 << 20)))
        text, places = random_table(rng, reader, is_harmless=False)
        try:
            found = read(text, reader)
        except vkc.Error as error:  # names in a comment count only if they fit the rows
            assert re.search(r", line \d+: ", str(error)) or (text[0] == "#" and "no column" in str(error)), text
            continue
        opened += 1
        points = found.points[:, :2].tolist()
        kept = [point for point in points if point in places]
        without_place = np.isnan(points).any(axis=1).sum()
        counted = sum(map(int, re.findall(r"left out (\d+)", " ".join(found.notes))))
        assert kept == [place for place in places if place in kept], text
        assert len(kept) + without_place + counted >= len(places), text
        assert len(kept) + without_place == len(points) or found.notes, text
    assert opened > 30


@pytest.mark.parametrize("reader", READERS)
def test_harmless_text_loses_no_row(read, reader, monkeypatch):
    rng = random.Random(reader)
    for _ in range(40):
        monkeypatch.setattr(rows, "_BLOCK_CHARACTERS", rng.choice((60, 1 << 20)))
        text, places = random_table(rng, reader, is_harmless=True)
        found = read(text, reader)
        assert (found.points[:, :2].tolist(), found.notes) == (places, ()), text


def table(header, line, **odd):
    """Twelve rows, of which those named as `at3=` have another form."""
    return header + "".join(odd.get(f"at{at}", line).format(at, f"{at}.5,{at * at},7") + "\n" for at in range(12))


@pytest.mark.parametrize("reader", ["samples", "targets", "cloud"])
@pytest.mark.parametrize(
    "text",
    [
        table("id,x,y,z\n", "BH{},{}", at0="#{},{}", at5="#{},{}", at11="# {},{}"),
        table("id,x,y,z\n", "#{},{}"),
        table("#,x,y,z\n", "#S{},{}"),
        table("#,x,y,z\n", "{},{}").replace(",", "\t"),
        table("id,x,y,z\n", "#{},{}").replace(",", " "),
        table("x,y,z,note\n", "{1},clay", at2='{1},"', at9='{1},"'),
        table("x,y,z,note\n", "{1},clay", at2='{1},"'),
        table("x,y,z,note\n", '{1},"', at0="{1},clay"),
        table("note,x,y,z\n", '",{1}', at0="clay,{1}"),
        table("a,b,x,y,z\n", '",",{1}', at0="clay,wet,{1}"),
        table("a,x,y,z,b\n", '"a, b",{1},"', at4='",{1},"'),
        table("x,y,z,note\n", '{1},"', at0="{1},clay").replace(",", " "),
        table("x,y,z,note\n", '{1},"wet,\nwith 2 ""stones"""'),
        table("note,x,y,z\n", '"wet\r\nclay",{1}'),
        table("note,x,y,z\n", "wet\vclay\u2028#,{1}"),
        table("x,y,z\n", "{1}").replace("\n", "\u2028"),
        table('"A title\nof two lines"\n"x\n(m)","y\n(m)",z\n', "{1}"),
        table('"An open quote\nx,y,z,size\n', '{1},6"'),
        table("x,y,z\n(m),(m),(m)\n-,-,-\n", "{1} # seen 2 or 3 times, roughly"),
    ],
)
def test_rows_that_are_read_without_a_word(read, reader, text):
    found = read(text, reader)
    assert (found.points[:, :2].tolist(), found.notes) == ([[at + 0.5, at * at] for at in range(12)], ())


@pytest.mark.parametrize("reader", ["samples", "targets", "cloud"])
@pytest.mark.parametrize(
    ("text", "count", "note"),
    [
        (table("id,x,y,z\n", "BH{},{}", at3="#BH{},{}", at4="# BH{},{}"), 10, "line 5 and later: left out 2 lines"),
        (table("id,x,y,z\n", "{},{}", at0="#{},{}"), 11, "line 2: left out 1 line .* comment mark"),
        (table("x,y,z\n", "{1}", at7="//{1}").replace(",", " "), 11, "line 9: left out 1 line"),
        (table("x,y,z\n", "{1}", at7="#NV,#NV,#NV"), 11, "line 9: left out 1 line"),
        (table("id,x,y,z\n", "BH{},{}", at0="BH0,5"), 11, "line 2: left out 1 line .* title, names or units"),
        (table("id,x,y,z\n", "BH{},{}", at0="BH0,,,"), 11, "line 2: left out 1 line"),
        (table("x,y,z,a\n", "{1},b", at2='{1},"big', at9='{1},6"'), 12, "line 4: read the quote .* as plain text"),
        (table("x,y,z,a\n", "{1},b", at2='{1},"see\n1,2,3,4\nabove"'), 12, "line 5: left out 1 line .* quoted cell"),
        (table("id,x,y,z\n", "B{},{}", at3='"7,8\n9",{1}'), 12, "line 5: left out 1 line .* quoted cell"),
        (table("x,y,z\n", "{1}.250")[:-2], 12, "line 13: the last number has fewer digits"),
    ],
)
def test_rows_that_are_counted_in_a_note(read, reader, text, count, note):
    found = read(text, reader)
    assert len(found.points) == count and len(found.notes) == 1 and re.search(note, found.notes[0])


def test_rows_without_any_number_are_counted(read):
    samples = read(table("id,x,y,z\n", "BH{},{}", at4="BH4,,,", at5="BH5,#N/A,#N/A,#N/A", at6=",,,"))
    assert len(samples.values) == 9 and "left out 2 of 11 rows for having no number" in samples.notes[0]


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("x,y\n1,2\n3,4\nx,y\n5,6\n", 4),
        ('x,y,a\n1,2,b\n3,",c\n4,",d\n', 3),
        ('x,y,a\n1,2,"b\nc"\n3,4\n5,6,d\n', 4),
        ("id,x,y\nA,1,2\nB,3,4\n#5,6,seven\n", 4),
    ],
)
def test_rows_that_are_refused_with_their_line(read, text, line):
    with pytest.raises(vkc.FormatError, match=f"line {line}: "):
        read(text, "targets")


@pytest.mark.parametrize("name", ["zinc", "Zinc (ppm)", "Zinc\n(ppm)", 3])
@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_name_with_a_line_break(tmp_path, name, delimiter):
    text = 'x,y,"Zinc\n(ppm)","Lead\r\n2019"\r\n1,2,3.5,4\r\n5,6,7.5,8\r\n'
    (tmp_path / "a.csv").write_bytes(text.replace(",", delimiter).encode())
    samples = read_samples(tmp_path / "a.csv", name)
    assert (samples.name, samples.values.tolist(), samples.notes) == ("Zinc (ppm)", [3.5, 7.5], ())


POINTS = [[at + 0.5, 2 * at + 0.25, 7.5] for at in range(12)]


def table_of(head, row):
    return head + "\n" + "".join(row.format(at=at, x=x, y=y, z=z) + "\n" for at, (x, y, z) in enumerate(POINTS))


@pytest.mark.parametrize(
    ("head", "row"),
    [
        ("id,x,y,z", "Well # {at},{x},{y},{z}"),
        ("x id y z", "{x} #{at} {y} {z}"),
        ('"id" "x" "y" "z"', '"Well #{at}" {x} {y} {z}'),
        ('"y" "x" "z"', '"{at}" {y} {x} {z}'),  # R's write.table
        ("a,b,x,y,z,c", '",",{x},{y},{z},"'),
        ("x y z note", '{x} {y} {z} "'),
        ("# the columns are x y z", "{x} {y} {z}"),
        ("# x y z in metres", "{x} {y} {z}"),
    ],
)
def test_labels_and_dittos_on_every_row(read, head, row):
    cloud = read(table_of(head, row), "cloud")
    assert (cloud.points.tolist(), cloud.notes) == (POINTS, ())


@pytest.mark.parametrize("reader", ["cloud", "targets"])
@pytest.mark.parametrize("head", ["# y x z", "# id x y z and more"])
def test_names_in_a_comment_that_do_not_fit_are_noted(read, head, reader):
    (note,) = read(table_of(head, "{x} {y} {z} 1"), reader).notes
    assert "line 1: took the columns by their places" in note


@pytest.mark.parametrize("label", ["%Cu", "//server/log", "%", "//"])
def test_a_label_that_starts_with_a_percent_sign_or_slashes_is_read(read, label):
    samples = read(table_of("id,x,y,z", "B{at},{x},{y},{z}").replace("B5", label))
    assert (len(samples.values), samples.notes) == (12, ())


def test_a_quote_beside_a_ditto_mark_that_may_open_a_cell_is_noted(read):
    text = table_of("x,y,z,a,b", "{x},{y},{z},a,b") + '1,2,3,","see\n4,5,6,a,b"\n'
    (note,) = read(text).notes
    assert "line 14: read the quote" in note

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import vkcompute as vkc
from vkcompute.image.io import read_taps

TAPS = [[0.25, -1, 0.5], [2, 3, -0.125]]

pytestmark = pytest.mark.filterwarnings("error")


def read(tmp_path, content):
    path = tmp_path / "taps.txt"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_taps(path)


@pytest.mark.parametrize(
    "text",
    [
        "0.25 -1 0.5\n2 3 -0.125",
        "\ufeff0.25,-1,.5\r\n2,3,-1.25e-1\r\n\r\n",
        "0.25, -1, 0.5,\r2, +3, -0.125,\r,,,",
        "sep=;\n0,25;-1;0,5\n2;3;-0,125;\n",
        "0,25\t-1\t0,5\n2\t3\t-0,125",
        '"0,25","-1","0,5"\n2,3,"-0,125"',
        "# 2 by 3\nMy taps\nleft,middle,right\n  1/4\xa0−1 ½  # first\n\n2 3 -1/8",
        "[[0.25, -1, 0.5], [2, 3, -0.125]]",
        "[[0.25,-1,0.5],[2,3,-0.125]]",
        "[\n [\n  0.25,\n  -1,\n  0.5\n ],\n [\n  2,\n  3,\n  -0.125\n ]\n]",
        str(np.array(TAPS)),
        "[0.25 -1 0.5; 2 3 -0.125]",
    ],
)
def test_as_people_save_them(tmp_path, text):
    assert_array_equal(read(tmp_path, text), TAPS)


@pytest.mark.parametrize(
    ("text", "taps"),
    [
        ("1 2 1", [[1, 2, 1]]),
        ("1\n2\n", [[1], [2]]),
        ("1,2\n3,4", [[1, 2], [3, 4]]),
        ("0, 25\n0, 5", [[0, 25], [0, 5]]),
    ],
)
def test_rows_columns_and_pairs(tmp_path, text, taps):
    assert read(tmp_path, text).tolist() == taps


@pytest.mark.parametrize(
    "title",
    [
        "Sobel 3x3",
        "Blur 5",
        "Sobel 3 x 3",
        "Sobel x 3",
        "Gaussian sigma 1.5",
        "Gauß, sigma = 1,5",
        "Filter 2;;",
        "Edges\nVersion 2 (final)\n\n2 rows",
    ],
)
@pytest.mark.parametrize("rows", ["0.25 -1 0.5\n2 3 -0.125", "0,25;-1;0,5\n2;3;-0,125", "0.25,-1,0.5\n2,3,-0.125"])
def test_a_title_may_hold_numbers(tmp_path, title, rows):
    assert_array_equal(read(tmp_path, f"{title}\n{rows}"), TAPS)


@pytest.mark.parametrize(
    "first", ["Sobel: 1 0 -1", "taps=1 0 -1", "1 pi 1", "NA NA 1", "1 2l", "1 ¼¼", "1e3 2", "taps = [1 2", "one 2 1"]
)
def test_what_may_be_a_row_is_no_title(tmp_path, first):
    with pytest.raises(vkc.FormatError, match="line 1"):
        read(tmp_path, f"{first}\n2 0 -2\n1 0 -1")


@pytest.mark.parametrize("text", ["1 2 1\n#2 4 2\n1 2 1", "1,2,1,\n# 0.5,1/4,2,\n1,2,1,"])
def test_a_row_behind_a_comment_mark_is_counted(tmp_path, text):
    with pytest.warns(UserWarning, match="line 2: left out 1 line"):
        assert read(tmp_path, text).tolist() == [[1, 2, 1]] * 2


def test_npy(tmp_path):
    np.save(tmp_path / "taps.npy", TAPS)
    assert_array_equal(read_taps(tmp_path / "taps.npy"), TAPS)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("# nothing\n", "has no numbers"),
        ("1 2\n\n3", "line 3: has 1 taps, and line 1 has 2"),
        ("l 2\n3 4", "line 1: expected a number .* got 'l'"),
        ("Blur 5\n3 4", "line 1: .* got 'Blur'; start a comment with #"),
        ("Blur 5\n1\n2", "line 1: .* got 'Blur'; start a comment with #"),
        ("nan nan\n3 4", "line 1: expected a number"),
        ("1,,2", "a tap is missing"),
        ("1\t\t2\n3\t\t4", "a tap is missing"),
        ("1,2,1\n,,\n1,2,1", "line 2: a tap is missing"),
        ("#DIV/0!,1\n2,3", "line 1: expected a number .* got '#DIV/0!'"),
        ("#N/A\n1", "line 1: expected a number"),
        ("n/a n/a\n3 4", "line 1: expected a number"),
        ("1f 2f\n3 4", "line 1: expected a number"),
        ('1,"2,1', "line 1: has a quote that is not closed"),
        ("[[1, 2, 1],\n [2, 4, 2],\n", "line 1: .* cut short"),
        ("1,0,\n2,0,\n1,0,\n", "line 1: the last column may be empty"),
        ("\t0\t1\n\t0\t2\n\t0\t1\n", "line 1: the first column may be empty"),
        ("left;middle;right\n1;2;\n", "line 2: the last column may be empty"),
        ("\t2\t1\n1\t2\t\n", "line 1: a tap is missing"),
        ("1/0", "not a finite number"),
        ("1e999999999", "not a finite number"),
        ("0,25\n0,5\n0,25", "two taps, or one with a decimal comma"),
        ("1 2".encode("utf-16"), "save it as UTF-8"),
        ("1 " * 16385, "at most 16,384 taps"),
        ("1" * (2 << 20), "larger than the limit"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_refusals(tmp_path, content, words):
    with pytest.raises(vkc.Error, match=f"taps.txt.*{words}"):
        read(tmp_path, content)

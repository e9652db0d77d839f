import pytest

from bcn.core.errors import InputError
from bcn.core.spreadsheets import read_rows, spreadsheet_text
from tests.data.layouts import put


def read(tmp_path, text):
    rows = read_rows(put(tmp_path / "a.csv", text), ["file", "box_x"])
    return [(row["file"], row.number("box_x")) for row in rows]


@pytest.mark.parametrize(
    "text",
    [
        "file,box_x\na,1234.5\nb,-2\n",
        "\ufeffFile;Box X\r\na;1234,5\r\nb;-2\r\n",
        "File;BoxX\ra;1.234,5\rb;\N{MINUS SIGN}2",
        'Boxes, from Monday\n\nFILE, BOX-X,\n,,\na, "1,234.5",\n\nb ,-2.0,\n',
        "sep=\t\nnote\tbox_x\tfile\nx;y\t1 234,5\ta\nnote\tbox_x\tfile\n\t-2e0\tb\n",
    ],
)
def test_files_as_people_save_them(text, tmp_path):
    assert read(tmp_path, text) == [("a", 1234.5), ("b", -2)]


@pytest.mark.parametrize(("other", "value"), [("2,5", 1.234), ("2.5", 1234)])
def test_other_numbers_settle_what_a_comma_means(other, value, tmp_path):
    assert read(tmp_path, f"file;box_x\na;1,234\nb;{other}")[0] == ("a", value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no column named file, box_x"),
        ("file,y\na,1", "no column named box_x"),
        ("file,box_x,Box X\na,1,2", "two columns named box_x"),
        ("file,box_x\na,1,5", "line 2 has 3 cells"),
        ("file;box_x\na;1,234", "line 2: the comma"),
        ("file,box_x\n\na,inf", "line 3: box_x is 'inf'"),
        ("file,box_x\na,1e999", "must be a number"),
        ("file,box_x\na", "box_x is ''"),
        ("file,box_x\né,1".encode("cp1252"), "CSV UTF-8"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@a", " =1", "\tx"])
def test_formulas_stay_text(text):
    assert spreadsheet_text(text) == f"'{text}"
    assert spreadsheet_text(f"a{text}") == f"a{text}"

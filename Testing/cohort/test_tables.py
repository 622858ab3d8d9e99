import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.tables import read_table, write_table

cells = st.text(st.sampled_from("aé1 =+-@,;\"'\n肺"), max_size=8)


def table_of(tmp_path, text, encoding="utf-8"):
    (tmp_path / "table.csv").write_bytes(text.encode(encoding))
    return read_table(tmp_path / "table.csv")


@pytest.mark.parametrize(
    "text",
    [
        "Patient ID,days\nA,1.5\nB,\n",
        "\ufeffPATIENT_ID;Days\r\nA;1,5\r\nB;NA\r\n;\r\n",
        "Patient ID,days\nA\0\0,1.5\nB,\n",
        "sep=;\npatient id;days\nA;1,5\nB\n",
        "Survival, first cohort;;\n\n;Patient ID;days\n;A;1,5\n\n;B;n/a",
        'Patient ID\tdays\t\t\n"A"\t 1.5 \t\t\nB\t\t\t\n',
        'Patient ID, days\rA, "1,5"\rB, #N/A\r',
    ],
)
def test_tables_saved_by_spreadsheets_read_like_clean_ones(tmp_path, text):
    table = table_of(tmp_path, text)
    assert (table.texts("patient id"), table.numbers("days")) == (["A", "B"], [1.5, None])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('id,days\nA,"1,234"\nB,5\n', "line 2.*thousands"),
        ("id;days\nA;2\nB;1.234\n", "line 3.*thousands"),
        ("id,days\nA,soon\n", "'soon' is not a plain number"),
        ("id,days\nA,1,5\nB,2\nC,3\n", "line 2, has more cells"),
        ("id,Days,DAYS\nA,1,2\n", "several columns"),
        ("id,weeks\nA,1\n", "no column named 'days'.*id, weeks"),
        ('id,days\n"A,1\nB,2\n', "never closed"),
        ("\n\n", "empty"),
    ],
)
def test_an_ambiguous_table_names_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        table_of(tmp_path, text).numbers("days")


def test_another_encoding_is_refused_with_the_remedy(tmp_path):
    with pytest.raises(InputError, match="CSV UTF-8"):
        table_of(tmp_path, "id\nMüller\n", "cp1252")


@given(st.lists(st.tuples(cells, st.floats(-1e6, 1e6)), min_size=1, max_size=5))
def test_written_text_stays_text_and_reads_back(tmp_path_factory, rows):
    path = tmp_path_factory.mktemp("table") / "table.csv"
    write_table(path, ["text", "number"], rows)
    for text, _ in csv.reader(path.read_text(encoding="utf-8").splitlines(keepends=True)):
        assert not any(part.lstrip().startswith(tuple("=+-@")) for part in text.split(";"))
    table = read_table(path)
    assert table.texts("text") == [text.strip() for text, _ in rows]
    assert table.numbers("number") == [number for _, number in rows]

"""Tables as spreadsheets save them: the same numbers, or a message that names the cause."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fastsvm._files import delimited, targets
from fastsvm._files.columns import Request
from fastsvm._files.parquet import read_parquet

CLEAN = "size,mass,kind\n1.5,1200.25,rosé\n-2,3,007\n"
VALUES = [[1.5, 1200.25], [-2, 3]]
KIND = Request("kind")


@pytest.fixture
def read(tmp_path):
    def read(text, request=KIND, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        table, numerals = delimited.read_delimited(path, request, **options)
        numerals.finish()
        return table

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").rstrip(),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", " , ").replace("kind", "KIND"),
        CLEAN.replace("\n", ",\n,,,\n  \n"),
        CLEAN.replace("é", "e\u0301").replace("-", "−"),
        '"size","mass","kind"\n"1,5","1200,25","rosé"\n"-2","3e0","007"\n',
    ],
)
def test_the_same_table(read, text):
    table = read(text)
    assert (table.names, table.features.tolist()) == (["size", "mass"], VALUES)
    assert targets.class_labels(table, False).tolist() == ["rosé", "007"]


@pytest.mark.parametrize(
    "title", ["Results, 2024\n\n", "Results,,\n,,\n", "sep=,\n", "Predicts,kind\n", '"Best" rows\n']
)
def test_title_rows_are_skipped_with_a_note(read, title):
    with pytest.warns(UserWarning, match="header is on line"):
        assert read(title + CLEAN).features.tolist() == VALUES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("size,kind\n", "no rows"),
        ("size,type\n1,a\n", "no column 'kind'. Its columns are 'size', 'type'"),
        ("size;type\n1,5;a\n", "Its columns are 'size', 'type'"),
        ("size,size,kind\n1,2,a\n", "2 columns named 'size'"),
        ("size,kind\n1,a\n\n,b\n", "line 4, column 'size': the cell is empty"),
        ("size,kind\nbig,a\n", "line 2, column 'size': 'big' is not a finite number.*--ignore"),
        ("size,kind\nNaN,a\n", "'NaN' is not a finite"),
        ("size,kind\n2024_01,a\n", "'2024_01' is not a finite"),
        ("size,kind\n1,5,a\n", "line 2: the header has 2 cells, but this row has 3"),
        ("size,kind\n1\n", "this row has 1"),
        (",size,kind\n0,1,a\n", "column 1 has a value but no name"),
        ("Unnamed: 0,size,kind\n0,1,a\n", "column 1 has a value but no name.*'#1'"),
        ('size,kind\n1,"a\n2,b\n', "line 2: .*quotation marks"),
        ('size,kind\n"1,200.5",a\n', "thousands separators"),
        ('size,kind\n"1,200",a\n', "'1,200' is ambiguous"),
        ("size;kind\n1.200;a\n", "'1.200' is ambiguous"),
        ("size;kind\n1.200;a\n2,5;b\n", "line 3.* has a comma, but .*line 2.* has a point"),
        ("1,2,a\nsize,mass,kind\n3,4,b\n", "line 1: there is data above the header"),
        (CLEAN.encode("cp1252"), "not UTF-8 text.*--encoding"),
    ],
)
def test_faults_are_named(read, text, message):
    with pytest.raises(ValueError, match=f"table.csv.*{message}"):
        read(text)


def test_a_row_of_data_is_not_a_header(read):
    with pytest.raises(ValueError, match="expected a header"):
        read("0.5,7,1\n2.5,3,0\n", Request("1"))
    assert read("0,1,2\n2.5,3,0\n", Request("2")).names == ["0", "1"]


@pytest.mark.parametrize(
    ("cell", "decimal", "value"),
    [
        ("1.200", ",", 1200),
        ("1.200", ".", 1.2),
        ("1,234,567.5", ".", 1234567.5),
        ("-1\u00a0200,5", ",", -1200.5),
    ],
)
def test_a_named_decimal_mark_settles_it(read, cell, decimal, value):
    assert read(f"size;kind\n{cell};a\n", decimal=decimal).features.item() == value


@pytest.mark.parametrize("cell", ["1.5", "0.125", "1.2345", "12.34,5"])
def test_the_other_mark_must_separate_thousands(read, cell):
    with pytest.raises(ValueError, match="given as a comma"):
        read(f"size;kind\n{cell};a\n", decimal=",")


def test_blocks_share_one_decimal_mark_and_count_lines(read, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_CELLS", 2)
    rows = "size;kind\n" + "1,250;a\n" * 60
    assert read(rows + "0,5;b\n").features.ravel().tolist() == [1.25] * 60 + [0.5]
    with pytest.raises(ValueError, match="line 62"):
        read(rows + "x;b\n")


def test_columns_by_name(read):
    text = ",note,MASS,size\n0,hi,1200.25,1.5\n1,,3,-2\n"
    assert read(text, Request("kind", ["size", "mass"])).features.tolist() == VALUES
    assert read(text, Request(None, None, ["#1", "note"])).names == ["MASS", "size"]
    assert read(CLEAN.encode("utf-16"), encoding="utf-16").features.tolist() == VALUES


@pytest.mark.parametrize("name", ["#1", "Unnamed: 0"])
def test_a_column_that_pandas_called_unnamed_can_be_ignored(read, name):
    assert read("Unnamed: 0,size,kind\n0,1,a\n", Request("kind", None, [name])).names == ["size"]


@pytest.mark.parametrize(
    "encoding", ["utf-8", "UTF8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32-be", "gb18030"]
)
@pytest.mark.parametrize("start", ["\ufeffsize", '\ufeff"size"', '"\ufeffsize"', "\ufeff\nsize"])
def test_a_byte_order_mark_is_no_part_of_a_name(read, encoding, start):
    text = CLEAN.replace("size", start).encode(encoding)
    assert read(text, encoding=encoding).names == ["size", "mass"]


def test_a_byte_order_mark_that_contradicts_the_encoding(read):
    with pytest.raises(ValueError, match="byte-order mark, so it is not cp1252"):
        read(CLEAN.encode("utf-8-sig"), encoding="cp1252")


def column(read, cells):
    return read("size;kind\n" + "".join(f"1;{cell}\n" for cell in cells))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [("a b c", False), ("0.5 1.5 0.5", False), ("1 2 3 " * 2, False), ("1 2,5 3", True)],
)
def test_classes_or_measurements(read, cells, expected):
    assert targets.is_measurement(column(read, cells.split())) is expected


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (range(30), "30 different whole numbers"),
        ([1, 2, 3, "oops"] * 5, "line 5.*'oops' is not a number"),
        ([f"${each}" for each in range(30)], "most values differ"),
    ],
)
def test_a_doubtful_target_needs_a_type(read, cells, message):
    with pytest.raises(ValueError, match=f"{message}.*--type"):
        targets.is_measurement(column(read, cells))


@pytest.mark.parametrize("odd", ["Yes", "yes.", "1.0", "01", "N/A", "#DIV/0!"])
def test_a_doubtful_label_is_named(read, odd):
    table = column(read, cells := ["yes", "yes", "1", "1", odd])
    with pytest.raises(ValueError, match=r"line 6.*looks like.*--exact-labels"):
        targets.class_labels(table, False)
    assert targets.class_labels(table, True).tolist() == cells


def test_parquet(tmp_path):
    path = tmp_path / "table.parquet"
    frame = pd.DataFrame(
        {"size": [1.5, -2], "ok": [True, False], "kind": ["a", "b"]}, index=["x", "y"]
    )
    frame.to_parquet(path)
    table = read_parquet(path, KIND)
    assert (table.features.tolist(), table.target) == ([[1.5, 1], [-2, 0]], ["a", "b"])
    with pytest.raises(ValueError, match=r"column 'kind': its type is .*string"):
        read_parquet(path, Request("ok"))
    frame.assign(size=[1, None]).to_parquet(path)
    with pytest.raises(ValueError, match="row 2, column 'size': the cell is empty"):
        read_parquet(path, KIND)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(ValueError, match="not a readable Parquet file"):
        read_parquet(path, KIND)


FRAME = pd.DataFrame({"size": [1.5, -2], "id": [7, 3], "day": ["mon", "tue"], "kind": ["a", "b"]})


@pytest.mark.parametrize(
    "frame",
    [
        FRAME.drop(columns="day").set_index("id"),
        FRAME.set_index(["id", "day"]),
        FRAME.set_index(["id", "day"]).rename_axis([None, "SIZE"]),
        FRAME.set_index(["id", "day", "kind"]),
        FRAME[["size", "kind"]].set_index("size", drop=False),
        FRAME[["size", "kind"]].rename_axis("row"),
        FRAME[["size", "kind"]].assign(__null_dask_index__=[0, 1]),
        FRAME[["size", "kind"]].rename(columns={"size": "\ufeffsize"}),
    ],
)
def test_a_stored_index_is_not_a_feature(tmp_path, frame):
    frame.to_parquet(path := tmp_path / "table.parquet")
    table = read_parquet(path, KIND)
    assert (table.names, table.features.tolist()) == (["size"], [[1.5], [-2]])
    assert table.target == ["a", "b"]


def test_a_stored_index_is_read_only_by_name(tmp_path):
    FRAME.set_index(["size", "id", "day"]).to_parquet(path := tmp_path / "table.parquet")
    assert read_parquet(path, Request("kind", ["id"])).features.tolist() == [[7], [3]]
    with pytest.raises(ValueError, match=r"no feature columns.*reset_index"):
        read_parquet(path, KIND)


def parquet_labels(tmp_path, labels):
    pq.write_table(pa.table({"size": [1, 2], "kind": labels}), path := tmp_path / "table.parquet")
    return read_parquet(path, KIND).target


@pytest.mark.parametrize(
    "kind", [pa.binary(), pa.large_binary(), pa.binary(3), pa.dictionary(pa.int32(), pa.binary())]
)
def test_binary_labels_are_text(tmp_path, kind):
    assert parquet_labels(tmp_path, pa.array([b"cat", "né".encode()], kind)) == ["cat", "né"]


@pytest.mark.parametrize(
    ("labels", "message"),
    [([b"a", b"\xe9"], "row 2.*not UTF-8 text.*--encoding"), ([[1], [2]], "not a single value")],
)
def test_labels_that_are_not_text_are_named(tmp_path, labels, message):
    with pytest.raises(ValueError, match=message):
        parquet_labels(tmp_path, labels)

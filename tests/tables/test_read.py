import gc
import gzip
import re
from datetime import datetime, time

import pytest
from tables.table_forms import predicted, read, stream, workbook

from deltarule.support.errors import InputError
from deltarule.tables.io import rows, source
from deltarule.tables.read import ReadOptions, read_batches, read_table
from deltarule.tables.table import Table

pytestmark = pytest.mark.filterwarnings("ignore:skipped|kept|read the text")


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(source, "FIRST_BLOCK", 300)
    monkeypatch.setattr(source, "BLOCK", 200)


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("1,a\n2,b\n4,a\n", {"1": [1, 2, 4], "2": ["a", "b", "a"]}),
        (
            "1,,,\n2,3,4,5\n4,5,6,7\n",
            {"1": [1, 2, 4], "2": [None, 3, 5], "3": [None, 4, 6], "4": [None, 5, 7]},
        ),
        ("p,x\ne,x\np,s\ne,s\n", {"1": list("pepe"), "2": list("xxss")}),
        ("town,kind\nOslo,big\nRy,small\n", {"town": ["Oslo", "Ry"], "kind": ["big", "small"]}),
        ("1,5;2,5\n3,5;4\n", {"1": [1.5, 3.5], "2": [2.5, 4]}),
        ("x\n1,5\n2,25\n", {"x": [1.5, 2.25]}),
        ("town\nNew York\nLos Angeles\n", {"town": ["New York", "Los Angeles"]}),
        ("x y\n1,5 2\n2,5 ?\n", {"x": [1.5, 2.5], "y": [2, None]}),
        ('1.0   8\t"a b"\n2.5   ?\t"c"\n', {"1": [1, 2.5], "2": [8, None], "3": ["a b", "c"]}),
        ("town      n\nNew York  5\nOslo      7\n", {"town": ["New York", "Oslo"], "n": [5, 7]}),
        ("a,a,a_2\n1,2,3\n4,5,6\n", {"a": [1, 4], "a_3": [2, 5], "a_2": [3, 6]}),
        (",a\n0,5\n1,7\n", {"unnamed 1": [0, 1], "a": [5, 7]}),
        ('"a","b"\n"r",1,2\n"s",3,4\n', {"unnamed 1": ["r", "s"], "a": [1, 3], "b": [2, 4]}),
        ("x y\n1 200\n2 100\n", {"x": [1, 2], "y": [200, 100]}),
        ("a,b\n1,2\n?,NA\n", {"a": [1, None], "b": [2, None]}),
        ("*,^a$\nu,1\nv,2\n", {"*_": ["u", "v"], "^a$_": [1, 2]}),
        ("0,1,2,y\n5,2,3,1\n2,4,5,0\n", {"0": [5, 2], "1": [2, 4], "2": [3, 5], "y": [1, 0]}),
        ("w,k\n$,-\n1,u\n3,v\n", {"w": [1, 3], "k": ["u", "v"]}),
        ('{"a": NaN, "b": "u"}\n{"a": 2}\n', {"a": [None, 2], "b": ["u", None]}),
        ("a,b\n1,2,\n3,4,\n", {"a": [1, 3], "b": [2, 4]}),
        (
            "k,2001,2002,2003\nu,1,5,2\nv,2,6,1\n",
            {"k": ["u", "v"], "2001": [1, 2], "2002": [5, 6], "2003": [2, 1]},
        ),
        ("size,size\nw,h\n1,2\n3,5\n", {"w": [1, 3], "h": [2, 5]}),
        ("w,h\nkg,cm\n1,2\n3,5\n", {"w": [1, 3], "h": [2, 5]}),
        ("k,n\nu,1\nv,2\nTotal,3\n", {"k": ["u", "v"], "n": [1, 2]}),
        ('n,size\n1,5" pipe\n2,"a\nb"\n', {"n": [1, 2], "size": ['5" pipe', "a\nb"]}),
        ('n, k\n1, "a, b"\n2, "c"\n', {"n": [1, 2], "k": ["a, b", "c"]}),
        ('a,b\n"1,234",1.234\n"2,000",5\n', {"a": [1234, 2000], "b": [1.234, 5]}),
        ("a;b;c\n1,234;1.234;0,5\n2;5;1\n", {"a": [1.234, 2], "b": [1234, 5], "c": [0.5, 1]}),
        ("a,b\n(5),12%\n−2,3.5%\n", {"a": [-5, -2], "b": [12, 3.5]}),
        ("t;n\n18.00.00;1\n7.30.15;2\n", {"t": [time(18), time(7, 30, 15)], "n": [1, 2]}),
    ],
)
def test_layouts_and_spellings(text, columns):
    assert read(text).frame.to_dict(as_series=False) == columns


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ("a,b\n1,2\n3,4\n5,6,7\n8,9\n", "line 4 of the input has 3 cells"),
        ('a,b\n1,x\n2,y\n3,"z\n4,w\n', "a quote opens on line 4"),
        ("a,b\n3/4/2026,1\n5/4/2026,2\n", "--day-first or --month-first"),
        ("a,b\n13/4/2026,1\n14/4/2026,1\n4/15/2026,2\n", "in one order"),
        ("a;b\n1,234;1\n2,500;2\n", "--decimal"),
        ("a,b\n1,1\ninf,2\n", '"inf" in row 2'),
        ("x,1.5,2.5\n1,2,3\n4,5,7\n", "--header or --no-header"),
        (gzip.compress(b"a,b\n" + b"1,2\n" * 99)[:-9], "cut short"),
        (b"PAR1 and no more", "damaged"),
        (b"PK\3\4 and no more", "not a workbook"),
        (bytes(range(256)) * 9, "is not CSV"),
        (b"%PDF-1.7", "is not CSV"),
        ('{"a": 1}\n{"a": ', "damaged"),
        (",".join(["1"] * 20_001), "limit is 20,000"),
    ],
    ids=lambda value: ascii(value[:20]) if isinstance(value, str) else "bytes",
)
def test_bad_or_ambiguous_files_name_the_cause(text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(text)


def test_a_missing_file_suggests_its_neighbour(tmp_path):
    (tmp_path / "sales.csv").touch()
    with pytest.raises(InputError, match=r'did you mean "sales\.csv"'):
        read_table(tmp_path / "sale.csv")


def test_options_overrule_guesses():
    assert read("a;b\n1,234;1\n2,500;2\n", decimal=",").frame["a"].to_list() == [1.234, 2.5]
    assert read("a,b\n3/4/2026,1\n5/4/2026,2\n", day_first=False).frame[0, 0] == datetime(2026, 3, 4)
    assert read("7,9\n1,2\n3,4\n", header=True).frame.columns == ["7", "9"]
    assert read("a,b\nc,d\n", header=False).frame.height == 2
    assert read("p,q\n8,9\na,b\n1,2\n", skip_rows=2).frame.columns == ["a", "b"]
    assert read("a:b\n1:2\n", separator=":").frame.rows() == [(1, 2)]
    assert read("a,b\n1,ő\n".encode("cp1250"), encoding="cp1250").frame[0, 1] == "ő"
    assert read("a,b\n1.50,1\n2,2\n", kinds={"A": "category"}).frame["a"].to_list() == ["1.50", "2"]
    assert read("a,b\n007,1\n010,2\n", kinds={"a": "number"}).frame["a"].to_list() == [7, 10]
    marked = read("a;b\n-200,0;gone\n1,5;x\n-200;y\n", missing=("-200", "gone"))
    assert marked.frame.rows() == [(None, None), (1.5, "x"), (None, "y")]


def test_sheets_are_chosen_by_name_or_number():
    book = workbook([["a", "b"], [1, time(3, 4)], [2, time(5)]], cover=True)
    assert read(book, sheet="data").frame.rows() == read(book, sheet=2).frame.rows()
    assert read(book).frame["b"].to_list() == [time(3, 4), time(5)]
    with pytest.raises(InputError, match='did you mean "Data"'):
        read(book, sheet="Dta")


def test_whatever_is_skipped_is_told():
    text = "Report\n\na,b\n" + "".join(f"{n}.5,{n % 3}\n" for n in range(30)) + ",\noops,1\n7.5\n"
    frame, schema, notes = read(text)
    assert schema["a"].kind == "number"
    assert frame.height == 32
    for told in ("'Report'", "1 empty row", '"oops" in row 31', "too few cells, first on line 36"):
        assert told in "\n".join(notes)
    with pytest.warns(UserWarning, match="Report|empty row|oops|too few"):
        read_table(stream(text))


def test_labels_keep_their_spelling():
    names = ["a", "b", "c"]
    frame, schema, _ = read("a,b,c\nTRUE,2.50,1\nfalse,NA,0\n", targets=names, as_text=names)
    assert frame.rows() == [("TRUE", "2.50", "1"), ("false", None, "0")]
    assert [column.kind for column in schema.columns] == ["boolean", "number", "number"]
    assert Table(frame).numbers(schema["b"])[0] == 2.5


def test_prediction_matches_names_and_keeps_every_row():
    schema = read("Größe,code,when\n1.5,007,13/4/2026\n2,010,1/1/2026\n").schema
    text = "id;WHEN ;code;GRO\u0308SSE\n01;3/4/2026;120;\n;;;\n03;;007;\n;;;\n"
    assert predicted(text, schema, ["id"]).rows() == [
        ("01", datetime(2026, 4, 3), "120", None),
        (None, None, None, None),
        ("03", None, "007", None),
    ]
    with pytest.raises(InputError, match='columns "code", "when" are not in the table'):
        predicted("Größe,other\n1,2\n", schema)


def test_a_target_that_the_schema_lacks_is_guessed():
    schema = read("x,y\n1,a\n2,b\n").schema.select(["x"])
    assert read("y,x\n1.50,1\n", schema, ["y"], ["y"]).schema["y"].kind == "number"


def test_headerless_prediction_with_or_without_the_target():
    features = read("9,1,a\n8,2,b\n").schema.select(["2", "3"])
    assert predicted("7,3,a\n", features).rows() == predicted("3,a\n", features).rows() == [(3, "a")]
    with pytest.raises(InputError, match="4 columns and no header"):
        predicted("0,7,3,a\n", features)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("late", ["NA", " 7 ", "7.0", "oops", '"7"'])
def test_late_cells_count_as_much_as_early_ones(late):
    lines = [f'{n % 50},{10000 + n % 9},"line\nbreak {n % 2}"\n' for n in range(300)]
    text = "n,zip,k\n" + "".join(lines) + f"{late},01234,café\n" + "".join(lines)
    frame, schema, _ = read(text.encode("cp1252"))
    usual = [(n % 50, str(10000 + n % 9), f"line\nbreak {n % 2}") for n in range(300)]
    assert frame.rows() == [*usual, (None if late in ("NA", "oops") else 7, "01234", "café"), *usual]
    assert predicted(text, schema).equals(frame)


@pytest.mark.usefixtures("small_blocks")
def test_batches_are_read_as_they_are_needed_and_errors_count_rows_from_the_top():
    schema = read("a,b\n1,2\n3,4\n").schema
    pipe = stream("a,b\n" + "1,2\n,\n" * 400 + "x,2\n" + "1,2\n" * 100_000)
    batches = read_batches(pipe, ReadOptions(), schema)
    next(batches)
    assert pipe.tell() < 100_000
    with pytest.raises(InputError, match='"x" in row 801'):
        list(batches)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("count", range(45, 52))
def test_prediction_skips_totals_only_below_the_table(count):
    text = "k,j,n\n" + "a,x,1\nb,y,2\n" * 2
    schema, text = read(text).schema, text + "a,x,1\n" * count
    with pytest.warns(UserWarning, match="below the table"):
        assert predicted(text + f"Total,,{count + 6}\nSource: us,,\n", schema).equals(predicted(text, schema))
    assert predicted(text + "Total,,9\n" + "a,x,1\n" * 40, schema).row(count + 4) == ("Total", None, 9)
    assert predicted(text + "Total,x,9\n", schema).row(-1) == ("Total", "x", 9)


def test_a_row_of_totals_is_not_scored():
    text = "k,n\nu,1\nv,2\nu,4\nTotal,7\n"
    assert read(text, read(text).schema).frame["n"].to_list() == [1, 2, 4]


def test_prediction_takes_the_code_page_of_training():
    schema = read("n,k\n1,Brač\n2,Split\n".encode("cp1250"), encoding="cp1250").schema
    for encoding in ("cp1250", "utf-8", "utf-16"):
        assert predicted("n,k\n1,Brač\n".encode(encoding), schema)[0, "k"] == "Brač"


@pytest.mark.usefixtures("small_blocks")
def test_prediction_drops_no_row_that_has_text():
    schema = read("a,b\n1,2\n3,4\n").schema
    assert predicted("a,b\nNA,NA\n", schema).rows() == [(None, None)]
    assert predicted("a,b\n" + "1,NA\n" * 200 + "NA,NA\n", schema).height == 201
    with pytest.raises(InputError, match='"kg" in row 1'):
        predicted("a,b\nkg,5\n1,2\n", schema)


@pytest.mark.parametrize(("top", "row"), [("a,b\nkg,cm\n", "1,2\n"), ("a,b,k,y\n-,-,,$\n", "1,2,u,3\n")])
@pytest.mark.parametrize("count", [1, 3])
def test_prediction_skips_a_row_of_nothing_but_units(top, row, count):
    with pytest.warns(UserWarning, match="row of units"):
        assert predicted(top + row * count, read("a,b\n1,2\n3,4\n").schema).rows() == [(1, 2)] * count


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("count", [2, 60])
def test_files_joined_end_to_end_read_as_one(count):
    header, rows = "n,k\n", "1.5,a\n2,k\n" * count
    clean, joined = read(header + rows * 3), read((header + rows) * 3)
    assert joined.frame.equals(clean.frame)
    assert joined.notes == ["skipped 2 repeats of the header"]
    assert predicted((header + rows) * 3, clean.schema).equals(clean.frame)


def test_long_text_columns_are_tidied_wherever_the_untidy_cell_lies():
    frame = read("a,b,c\n" + "u,u,yes\nv,v,no\n" * 60_000 + "u ,NA,maybe\n").frame
    assert frame.row(-1) == ("u", None, "maybe")


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_long_file_with_old_mac_line_ends(encoding):
    frame = read(("n,k\r" + "1,Zürich\r2,café\r" * 9000).encode(encoding)).frame
    assert frame.rows() == [(1, "Zürich"), (2, "café")] * 9000


def test_a_schema_alone_decides_how_a_whole_file_reads():
    frame, schema, _ = read("x;when;ok\n$1.000,5;13/4/2026;yes\n$2;1/2/2026;no\n")
    again = read("x;when;ok\n$2;1/2/2026;no\n", schema)
    assert again.schema == schema
    assert again.frame.equals(frame[1:])


@pytest.mark.parametrize("late", ["007,1", '"007",1', "1,007", "1, 007"])
def test_a_leading_zero_is_kept_however_late_it_comes(small_blocks, late):
    frame = read_table(stream("a,b\n" + "12,1\n345,22\n" * 200 + late + "\n" + "12,1\n" * 100))
    coded = frame["b" if late.endswith("7") else "a"]
    assert coded[400] == "007"
    assert coded.n_unique() == 3


def test_a_decoder_that_is_collected_at_the_end_of_a_file_does_no_harm(tmp_path, monkeypatch):
    typed = rows.typed
    monkeypatch.setattr(rows, "typed", lambda *arguments: (gc.collect(), typed(*arguments))[1])
    (tmp_path / "t.csv").write_bytes("a,b\n1,2\n3,4\n".encode("utf-16"))
    assert read_table(tmp_path / "t.csv").rows() == [(1, 2), (3, 4)]


def test_codes_that_pass_for_fractions_at_first_are_never_respelled(small_blocks):
    text = "diagnosis,days\n" + "250.10,1\n250.1,2\n" * 100 + "V30.00,3\nE849.7,4\n" * 100
    with pytest.raises(InputError, match='--kind "diagnosis=category"'):
        read_table(stream(text))
    codes = read_table(stream(text), kinds={"diagnosis": "category"})["diagnosis"]
    assert set(codes) == {"250.10", "250.1", "V30.00", "E849.7"}

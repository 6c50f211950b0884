"""Users' tables, as people save them."""

import codecs
import gzip
import io
import re
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from secondorder.compare import Parameters, features, header
from secondorder.compare import arrays as npz
from secondorder.compare.cells import least_inputs
from secondorder.compare.checks import wild_number
from secondorder.compare.table import MAX_BYTES, TableError
from secondorder.data import bundled
from secondorder.data.splits import split_rows

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "size": RNG.uniform(-20, 3000, 60).round(2),
        "rooms": RNG.integers(1, 7, 60),
        "town": RNG.choice(["Köln", "São Paulo", "St. Mary's, Kent"], 60),
        "Größe": RNG.normal(size=60).round(3),
    }
)
CLEAN = FRAME.to_csv(index=False)
GERMAN = FRAME.to_csv(index=False, sep=";", decimal=",")
TOTAL = f"{FRAME['size'].sum():.2f},{FRAME['rooms'].sum()},LABEL,{FRAME['Größe'].sum():.3f}\n"


def binary(write, **options):
    write(file := io.BytesIO(), **options)
    return file.getvalue()


def workbook(file):
    with pd.ExcelWriter(file, engine="openpyxl") as book:
        pd.DataFrame({"About": ["A survey"], "Year": [2024]}).to_excel(book, sheet_name="Notes")
        FRAME.to_excel(book, sheet_name="Houses", startrow=2, startcol=1, index=False)


def subtotals(above):
    blocks = []
    for start in range(0, 60, 20):
        rows = FRAME[start : start + 20]
        total = (
            rows.sum(numeric_only=True).round(1).to_frame().T.assign(town=f"Block {start} Total")
        )
        blocks += [total, rows] if above else [rows, total]
    return pd.concat(blocks)[FRAME.columns].to_csv(index=False) + TOTAL.replace("LABEL", "Total")


def r_table(delimiter):
    head, body = (
        FRAME.rename(index=lambda i: str(i + 1)).to_csv(sep=delimiter, quoting=2).split("\n", 1)
    )
    return f"{head[3:]}\n{body}".encode()


SAVED = {
    "semicolons": GERMAN.encode(),
    "tabs": FRAME.to_csv(index=False, sep="\t").encode(),
    "tabs and decimal commas": FRAME.to_csv(index=False, sep="\t", decimal=",").encode(),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=",").encode(),
    "thousands": FRAME.assign(size=FRAME["size"].map("{:,.2f}".format))
    .to_csv(index=False)
    .encode(),
    "accounting": FRAME.assign(
        size=[f"${x:,.2f}" if x > 0 else f"(${-x:,.2f})" for x in FRAME["size"]],
        Größe=[f"{abs(x)}{'-' * (x < 0)}" for x in FRAME["Größe"]],
    )
    .to_csv(index=False)
    .encode(),
    "all quoted": FRAME.to_csv(index=False, quoting=1).encode(),
    "index column": FRAME.to_csv().encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": GERMAN.encode("utf-16"),
    "utf-16 unmarked": CLEAN.encode("utf-16-be"),
    "windows": GERMAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "title": f"Houses, by Größe\nExported 2024; all towns\n\n{CLEAN}".encode(),
    "padded title": f"sep=;\nGröße;;;\n;;;\n{GERMAN}".encode(),
    "footer": f"{CLEAN}\nSource: a survey\n".encode(),
    "blank rows": CLEAN.replace("\n", "\n\n,,,\n", 5).encode(),
    "spaces": GERMAN.replace(";", " ;  ").encode(),
    "trailing delimiter": CLEAN.replace("\n", ",\n").encode(),
    "a curly apostrophe": CLEAN.replace("'", "’", 1).encode(),
    "upper case": CLEAN.replace("Größe", "GRÖSSE").encode(),
    "units row": CLEAN.replace("\n", "\nm²,count,name,cm\n", 1).encode(),
    "total": (CLEAN + TOTAL.replace("LABEL", "Total")).encode(),
    "total in Japanese": (CLEAN + TOTAL.replace("LABEL", "合計")).encode(),
    "total without a label": (CLEAN + TOTAL.replace("LABEL", "")).encode(),
    "total on top": CLEAN.replace("\n", "\n" + TOTAL.replace("LABEL", "All"), 1).encode(),
    "stale total": (CLEAN + "99999,999,Grand total:,3\n").encode(),
    "total in a column of numbers": (CLEAN + f"TOTAL,,,{FRAME['Größe'].sum()}\n").encode(),
    "total and mean": (
        CLEAN + TOTAL.replace("LABEL", "Sum") + f"{FRAME['size'].mean():.0f},,Average,0.01\n"
    ).encode(),
    "subtotals below": subtotals(above=False).encode(),
    "subtotals above": subtotals(above=True).encode(),
    "R with tabs": r_table("\t"),
    "R with spaces": r_table(" "),
    "R with commas": r_table(","),
    "gzip": gzip.compress(GERMAN.encode()),
    "workbook": binary(workbook),
    "parquet": binary(FRAME.to_parquet),
    "parquet with nullable types": binary(FRAME.convert_dtypes().to_parquet),
    "parquet with an index": binary(FRAME.set_index("size").to_parquet),
}


@pytest.fixture
def load(tmp_path):
    def read(content, target="Größe", name="data.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return Parameters(file=path, target=target, **options).problem()

    return read


def assert_same(found, expected, close=False):
    for part, arrays in expected.parts.items():
        for ours, theirs in zip(found.parts[part], arrays, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-12 * close)


@pytest.mark.parametrize("saved", SAVED)
def test_every_way_of_saving_gives_the_clean_result(load, saved):
    assert_same(load(SAVED[saved]), load(CLEAN))


def test_the_clean_result_is_the_standardised_table(load):
    problem = load(CLEAN)
    x, y = (np.concatenate(arrays) for arrays in zip(*problem.parts.values(), strict=True))
    assert x.shape == (60, 5) and problem.inputs == ["size", "rooms", "town"]
    assert np.corrcoef(np.sort(y[:, 0]), np.sort(FRAME["Größe"]))[0, 1] == pytest.approx(1)
    assert problem.parts["train"][0][:, :2].std(0) == pytest.approx([1, 1])


def test_arrays_give_what_columns_give(load, tmp_path):
    arrays = {"x": FRAME[["size", "rooms"]].to_numpy(), "town": FRAME["town"].to_numpy(str)}
    np.savez(tmp_path / "data.npz", **arrays, y=FRAME["Größe"], other=np.ones(3))
    problem = Parameters(file=tmp_path / "data.npz", target="Y").problem()
    assert_same(problem, load(CLEAN))
    assert "'other'" in " ".join(problem.notes)


def test_gaps_and_text_are_handled_and_reported(load):
    frame = FRAME.astype(object).assign(id=[f"h{i}" for i in range(60)], one=1)
    frame.loc[:2, "size"], frame.loc[3, "rooms"], frame.loc[4:5, "Größe"] = "", "None", "NA"
    problem = load(frame.to_csv(index=False))
    notes = " ".join(problem.notes)
    for said in (
        "'size': empty cells take the training rows' median (3 in all)",
        "'rooms': empty cells",
        "an empty target are left out: 2",
        "'id' is left out",
        "constant in the training rows: 'one'",
        "'town' is read as 3 labels",
    ):
        assert said in notes
    assert sum(len(x) for x, _ in problem.parts.values()) == 58
    assert all(np.isfinite(x).all() for x, _ in problem.parts.values())


def test_numbers_with_two_readings_follow_the_file_or_are_refused(load):
    plain = FRAME.assign(size=range(980, 1100, 2), Größe=FRAME["rooms"] ** 2)
    written = plain.assign(size=plain["size"].map("{:,}".format))
    clean = load(plain.to_csv(index=False))
    assert_same(load(written.to_csv(index=False)), clean)
    for text, mark in [
        (written.to_csv(index=False, sep="\t"), "point"),
        (written.to_csv(index=False, sep=";").replace("1,", "1."), "comma"),
    ]:
        with pytest.raises(TableError, match="'size' holds '1.000' in row 12. Pass --decimal"):
            load(text)
        assert_same(load(text, decimal=mark), clean)
    german = written.assign(Größe=plain["Größe"] / 4).to_csv(index=False, sep=";", decimal=",")
    assert_same(load(german.replace("\n1,", "\n1.")), clean, close=True)


def test_points_that_may_group_digits_are_refused_in_every_format(load):
    plain = FRAME.assign(size=range(980, 1100, 2), Größe=FRAME["rooms"] ** 2)
    written = plain.assign(size=[f"{n:_}".replace("_", ".") for n in plain["size"]])
    for content in (written.to_csv(), binary(written.to_parquet), sheets(Houses=written)):
        with pytest.raises(TableError, match="'size' holds '1.000' in row 1[12]. Pass --decimal"):
            load(content)
        assert_same(load(content, decimal="comma"), load(plain.to_csv()))
    phones = plain.assign(size=plain["size"].map("{:,}".format), phone="555.123.4567")
    assert_same(load(phones.to_csv()), load(plain.to_csv()))


def test_powers_of_ten_are_no_run_of_digits(load):
    assert load(column(["10²", "10³", "10⁶"] * 12), "y").classes == ["10²", "10³", "10⁶"]


def test_many_short_rows_are_refused_and_a_few_are_left_out(load):
    def trimmed(count):
        marks = ["" if n < count else "ab"[n % 2] for n in range(60)]
        return FRAME.assign(mark=marks).to_csv(index=False).replace(",\n", "\n")

    assert rows(load(trimmed(2))) == 58
    with pytest.raises(TableError, match="32 rows have fewer cells than the header, first row 2"):
        load(trimmed(32))


def test_labels_mean_classification(load):
    assert sorted(load(SAVED["windows"], "town").classes) == sorted(set(FRAME["town"]))
    assert not load(CLEAN, "rooms").classes


@pytest.mark.parametrize(
    "content, cause",
    [
        (b"", "empty"),
        (CLEAN.replace("Größe", "price"), "The columns are: 'size', 'rooms', 'town', 'price'"),
        ("A title\n" + GERMAN.replace("Größe", "price"), "'size', 'rooms'"),
        (CLEAN.replace("rooms", "Größe"), "2 columns are called"),
        (CLEAN + "1,2,x,3,4\n", "Row 62 has 5 cells"),
        (CLEAN.split("\n")[0], "no complete row"),
        ("Größe\n1\n2\n", "at least two columns"),
        (FRAME.assign(Größe=1).to_csv(index=False), "one value"),
        (FRAME.assign(Größe=[f"a{i}" for i in range(60)]).to_csv(index=False), "neither numbers"),
        (b"PK\x03\x04" + bytes(40), "workbook"),
        (b"PAR1\x15" + bytes(40), "opened as a Parquet"),
        (gzip.compress(CLEAN.encode())[:-30], "opened as a gzip"),
        (CLEAN.encode("mac_roman"), "pass --encoding or --delimiter"),
        (GERMAN.replace(";", ":"), "pass --encoding or --delimiter"),
        (CLEAN.split("\n", 1)[1], "no header"),
        (CLEAN.replace("Köln", "Köln\0", 1), "NUL"),
        (FRAME.to_html(), "HTML"),
    ],
    ids=range(17),
)
def test_what_cannot_be_used_names_the_cause(load, content, cause):
    with pytest.raises(TableError, match=cause):
        load(content)


def test_damaged_and_pickled_arrays_are_refused(load, tmp_path):
    np.savez(tmp_path / "objects.npz", y=np.array([{}] * 30))
    for content in ((tmp_path / "objects.npz").read_bytes(), b"PK\x03\x04cut", CLEAN):
        with pytest.raises(TableError, match="plain arrays"):
            load(content, "y", "data.npz")


def test_a_large_file_is_refused_unread(load):
    with pytest.raises(TableError, match="more than 20 MB"):
        load(bytes(MAX_BYTES + 1))


def column(cells, name="y"):
    """A file with these cells in one column, beside a column of numbers."""
    x = np.random.default_rng(1).normal(size=len(cells)).round(2)
    return pd.DataFrame({"x": x, name: cells}).to_csv(index=False)


def rows(problem):
    return sum(len(x) for x, _ in problem.parts.values())


def said(problem):
    return " ".join(problem.notes)


def grouped(value, group, point):
    return f"{value:,.2f}".translate({ord(","): group, ord("."): point})


AMOUNTS = [-12400.5, 700.0, 800.0, 1234567.25, -3.0, 700.0] * 4
WRITTEN = {
    "yen": lambda v: f"¥{v:,}",
    "minus before the sign": lambda v: f"{'-' * (v < 0)}₹{abs(v):,}",
    "sign before the bracket": lambda v: f" $({-v:,.2f})" if v < 0 else f" ${v:,.2f} ",
    "bracket before the sign": lambda v: f"(£{-v:,.2f})" if v < 0 else f"£{v:,.2f}",
    "real": lambda v: f"R$ {grouped(v, '.', ',')}",
    "złoty": lambda v: f"{grouped(v, chr(0xA0), ',')} zł",
    "krona": lambda v: f"{grouped(v, ' ', ',')} kr".replace("-", "−"),
    "franc": lambda v: f"CHF {grouped(v, '’', '.')}",
    "code": lambda v: f"{v} USD",
    "yen in Japanese": lambda v: f"{v:,}円",
    "lakh": lambda v: f"Rs. {v:,.2f}".replace("1,234,567", "12,34,567"),
    "percent": lambda v: f"{v}%",
    "exponent": lambda v: f"{v:.9E}".replace(".", ","),
}


@pytest.mark.parametrize("written", WRITTEN)
def test_amounts_are_numbers_in_any_currency(load, written):
    assert_same(load(column(list(map(WRITTEN[written], AMOUNTS))), "y"), load(column(AMOUNTS), "y"))


def test_an_accountants_dash_is_zero_and_a_shared_unit_is_ignored(load):
    assert_same(
        load(column([" $-   ", "$5.50", "$.25"] * 8), "y"), load(column([0, 5.5, 0.25] * 8), "y")
    )
    assert_same(load(column([f"{n} m²" for n in range(40)]), "y"), load(column(range(40)), "y"))
    days = [f"{n} day{'s' * (n != 1)}" for n in range(40)]
    assert_same(load(column(days), "y"), load(column(range(40)), "y"))


@pytest.mark.parametrize("gap", [".", "..", "N.A.", "#DIV/0!", "—", "missing", "k. A."])
def test_many_gaps_do_not_turn_numbers_into_labels(load, gap):
    problem = load(column([gap if n % 4 == 0 else n % 10 for n in range(28)]), "y")
    assert not problem.classes and rows(problem) == 21


@pytest.mark.parametrize(
    "cells, labels",
    [
        (["Yes", "No", "yes", "No", "Yes", "NO", "No."], ["No", "Yes"]),
        (["Café", "Café", "Cafe\u0301", "big  bar", "big bar", "big bar"], ["Café", "big bar"]),
        (["AA", "Aa", "aa"], None),
        (["+", "-"], None),
        (["++", "+", "o", "-", "--"], None),
        (["2", "3", "4", "5more"], None),
        (["1", "2", "3", "4+"], None),
        (["Q1", "Q2", "Q3"], None),
        (["1-2", "3-4", "5-9"], None),
        (["36 months", "60 months"], None),
        (["Average", "Good", "Total", "Max"], None),
    ],
)
def test_labels_stay_labels_and_spellings_merge(load, cells, labels):
    problem = load(column(cells * 12), "y")
    assert sorted(problem.classes) == (labels or sorted(cells))
    assert rows(problem) == 12 * len(cells)


def test_rows_that_only_sound_like_summaries_stay(load):
    assert rows(load(CLEAN + "1200,3,Total,0.5\n800,2,Max,0.1\n")) == 62
    assert "Summary rows are left out: 1, from row 62" in said(load(SAVED["total"]))


@pytest.mark.parametrize("position", range(3))
@pytest.mark.parametrize("marks", [[5], [5, 6], [5, 9]])
def test_a_ditto_mark_merges_no_rows_in_silence(load, position, marks):
    table = [["Delft", str(40 + n), str(n * n)] for n in range(30)]
    for row in marks:
        table[row][position] = '"'
    with pytest.raises(TableError, match=r'quote \("\) on line 7 '):
        load("city\tarea\tprice\n" + "".join("\t".join(row) + "\n" for row in table), "price")


@pytest.mark.parametrize(
    "cell", ["Flat 2, Block A,\n1 High St,\nLeeds", "Well, a\nb, c\nd, e\nf, g", 'He said\n"no"']
)
def test_a_cell_may_span_lines(load, cell):
    frame = FRAME.assign(town=[cell, "x", "y"] * 20)
    for columns in (FRAME.columns, ["town", "Größe"]):
        assert rows(load(frame[columns].to_csv(index=False))) == 60


def test_data_is_never_a_header_and_numbers_may_be_names(load):
    for frame, target in [(FRAME, "2"), (FRAME, "Köln"), (FRAME[["town", "rooms"]], "3")]:
        with pytest.raises(TableError, match="no header"):
            load(frame.to_csv(index=False, header=False), target)
    with pytest.raises(TableError, match="no column 'Köln'"):
        load(CLEAN, "Köln")
    numbers = FRAME.drop(columns="town")
    for names in (["0", "1", "2"], ["2019", "2021", "2020"]):
        assert rows(load(numbers.set_axis(names, axis=1).to_csv(index=False), names[2])) == 60
    assert load(column(["spam", "ham"] * 12, "spam"), "spam").classes == ["spam", "ham"]


def test_an_unquoted_decimal_comma_is_no_row_name(load):
    with pytest.raises(TableError, match="Row 2 has 3 cells"):
        load("id,y\n" + "".join(f"{n},{n % 7},5\n" for n in range(30)), "y")


def test_a_measurement_is_no_row_name(load):
    with pytest.raises(TableError, match="Row 2 has 3 cells"):
        load("x;y\n" + "".join(f"{n},5;{n % 7};{n % 5}\n" for n in range(30)), "y")


def test_an_unquoted_comma_is_found_before_an_empty_last_column(load):
    lines = [f"{n * 40:,},{n % 7},{'late' * (n == 3)}\n" for n in range(30)]
    with pytest.raises(TableError, match="Row 27 has 4 cells and the header 3"):
        load("x,y,remark\n" + "".join(lines), "y")
    assert_same(load(CLEAN.replace("\n", ",\n").replace(",\n", "\n", 9)), load(CLEAN))


@pytest.mark.parametrize(
    "encoding, labels",
    [
        ("cp1251", ["Москва", "Казань", "Самара"]),
        ("utf-8", ["€ zone", "£ zone", "Ã©"]),
        ("cp1252", ["Málaga", "Besançon", "Umeå"]),
        ("cp932", ["東京都", "さいたま市", "横浜市"]),
        ("utf-8", ["Raë Dösö-Buçmésä", "谗龚伶迹", "👩\u200d🔧 ✅"]),
    ],
)
def test_the_encoding_is_detected_and_reported(load, encoding, labels):
    problem = load(column(labels * 10, "price").encode(encoding), "price")
    assert problem.classes == labels
    assert codecs.lookup(re.search("Read as (.*?),", said(problem))[1]).name == encoding


@pytest.mark.parametrize("sign", "£€¥")
def test_prices_are_numbers_whichever_windows_encoding_is_detected(load, sign):
    prices = range(370, 2220, 37)
    written = column([f"{sign}{price:,}" for price in prices]).encode("cp1252")
    assert_same(load(written, "y"), load(column(prices), "y"))


def test_the_users_choices_are_followed(load, tmp_path):
    assert_same(load(CLEAN.encode("mac_roman"), encoding="mac_roman"), load(CLEAN))
    assert_same(load(GERMAN.replace(";", ":"), delimiter=":"), load(CLEAN))
    unclear = column(["1,500", "2", "3,250"] * 8)
    assert_same(load(unclear, "y", decimal="comma"), load(column([1.5, 2, 3.25] * 8), "y"))
    assert load(CLEAN, drop='TOWN, "size"').inputs == ["rooms"]
    assert load(CLEAN.replace("size", '"a, b"'), drop=["a, b"]).inputs == ["rooms", "town"]
    assert (
        rows(load(column(["1", "2", "3", "4+"] * 10), "y", task="regression", missing="4+")) == 30
    )
    for options, cause in [
        ({"drop": "street"}, "no column 'street'"),
        ({"drop": "größe"}, "cannot be dropped"),
        ({"task": "classification"}, "up to 30 labels"),
        ({"encoding": "ascii"}, "Pass its --encoding"),
        ({"encoding": "hex"}, "Pass its --encoding"),
        ({"keep": "street"}, "no column 'street'"),
    ]:
        with pytest.raises(TableError, match=cause):
            load(CLEAN, **options)
    with pytest.raises(TableError, match="regression needs numbers"):
        load(CLEAN, "town", task="regression")


@pytest.mark.parametrize("name, value", [("delimiter", "ab"), ("decimal", ";"), ("task", "both")])
def test_a_wrong_choice_is_refused(name, value):
    with pytest.raises(ValueError, match=f"{name} cannot be"):
        Parameters.parse({name: value})


def test_class_codes_get_a_hint_and_a_flag(load):
    codes = column([str(n % 12) for n in range(47)] + ["11.0"])
    assert "--task classification" in said(load(codes, "y"))
    assert sorted(load(codes, "y", task="classification").classes, key=int) == [
        str(n) for n in range(12)
    ]
    one_hot = binary(np.savez, x=np.arange(30), y=np.tile(np.eye(3), (10, 1)))
    assert "--task" not in said(load(one_hot, "y", "data.npz"))  # which takes a single column


@pytest.mark.parametrize(
    "target, extra",
    [
        ("town", lambda frame: frame["town"].str[:2]),
        ("town", lambda frame: frame["size"] + 5000 * frame["town"].str.len()),
        ("size", lambda frame: frame["size"] * 10.764),
        ("size", lambda frame: np.log(frame["size"] + 30)),
    ],
)
def test_a_column_that_gives_the_target_away_is_named(load, target, extra):
    assert load(FRAME.assign(extra=extra).to_csv(index=False), target).telling == ["extra"]


@pytest.mark.parametrize("target", ["town", "size"])
def test_the_row_numbers_of_a_sorted_file_are_refused(load, target):
    assert not load(FRAME.assign(Id=range(60)).to_csv(index=False), target).telling
    numbered = FRAME.sort_values(target).assign(Id=range(100, 160)).to_csv(index=False)
    with pytest.raises(TableError, match="'Id' numbers the rows.*--drop 'Id'"):
        load(numbered, target)
    assert load(numbered, target, keep="id").telling == ["Id"]


@pytest.mark.parametrize("name", ["data.npz", "data.csv"])
def test_the_limit_of_inputs_is_exact(load, monkeypatch, name):
    for module in (npz, features, header):
        monkeypatch.setattr(module, "MAX_INPUTS", 10)

    def saved(x):
        if name == "data.npz":
            return binary(np.savez, x=x, y=np.arange(20))
        return pd.DataFrame(1 * x).add_prefix("c").assign(y=range(20)).to_csv()

    flags = np.random.default_rng(0).random((20, 11)) < 0.5
    assert load(saved(flags[:, 1:]), "y", name).parts["train"][0].shape == (14, 10)
    with pytest.raises(TableError, match="more than 10 inputs"):
        load(saved(flags), "y", name)


@pytest.mark.parametrize(
    "names",
    ["x_train y_train x_test y_test", "X y X_val y_val", "trainX trainY testX testY"],
)
def test_arrays_of_another_split_are_no_inputs(load, names):
    x, y, *others = names = names.split()
    arrays = dict(zip([*names, "blood_test"], RNG.normal(size=(5, 20)), strict=True))
    problem = load(binary(np.savez, **arrays), y, "data.npz")
    assert problem.inputs == [x, "blood_test"] and repr(others[0]) in said(problem)


def test_arrays_of_bytes_are_labels_and_arrays_can_be_dropped(load):
    arrays = {"x": RNG.normal(size=(20, 2)), "wide": np.eye(20, 2000)}
    content = binary(np.savez, **arrays, y=np.array(["é".encode(), b"b"] * 10))
    problem = load(content, "y", "data.npz", drop="wide")
    assert problem.classes == ["é", "b"] and problem.inputs == ["x[0]", "x[1]"]


def sheets(**frames):
    def write(file):
        with pd.ExcelWriter(file, engine="openpyxl") as book:
            for name, frame in frames.items():
                frame.to_excel(book, sheet_name=name, index=False)

    return binary(write)


def test_merged_cells_hold_for_each_of_their_rows(load):
    flat = FRAME.sort_values("town")[["town", "rooms", "size", "Größe"]]
    merged = binary(flat.set_index(["town", "rooms"]).to_excel)
    assert openpyxl.load_workbook(io.BytesIO(merged)).active.merged_cells.ranges
    assert_same(load(merged), load(flat.to_csv(index=False)))


def test_an_xls_workbook_is_read_with_its_merged_cells_and_dates(load):
    """The file was written with xlwt. A sheet of notes comes first, and each site is one cell."""
    n, sites = np.arange(30), np.repeat(["Köln", "Oslo", "Bern"], 10)
    flat = pd.DataFrame({"site": sites, "size": n * n % 31 / 4, "Größe": n * 7 % 13})
    found = load(Path(__file__).with_name("plots.xls").read_bytes(), name="plots.xls")
    assert_same(found, load(flat.to_csv(index=False)))
    assert "'date' is left out" in said(found)


def test_a_header_may_be_merged_over_two_rows(load):
    sheet = (book := openpyxl.Workbook()).active
    above = [["Houses"], ["Inside", None, "town", "Größe"], ["size", "rooms"]]
    for row in above + FRAME.to_numpy().tolist():
        sheet.append(row)
    for cells in ("A1:D1", "A2:B2", "C2:C3", "D2:D3"):
        sheet.merge_cells(cells)
    assert_same(load(binary(book.save)), load(CLEAN))


def opendocument(file, spanned=1):
    def cell(value):
        kind = "string" if isinstance(value, str) else "float"
        spans = f'table:number-rows-spanned="{spanned}"'
        start = f'<table:table-cell {spans} office:value-type="{kind}"'
        if kind == "float":
            return f'{start} office:value="{value}"/>'
        return f"{start}><text:p>{value}</text:p></table:table-cell>"

    cells = [FRAME.columns, *FRAME.to_numpy()]
    lines = "".join(f"<table:table-row>{''.join(map(cell, r))}</table:table-row>" for r in cells)
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="Houses">{lines}</table:table>')


def test_an_opendocument_sheet_is_read_unless_cells_are_merged(load):
    assert_same(load(binary(opendocument)), load(CLEAN))
    with pytest.raises(TableError, match="merged across rows"):
        load(binary(opendocument, spanned=2))


def test_other_sheets_do_not_get_in_the_way(load):
    book = openpyxl.load_workbook(io.BytesIO(sheets(Houses=FRAME)))
    book.create_sheet("Other", 0)["XFD1048576"].font = openpyxl.styles.Font(bold=True)
    hidden = openpyxl.load_workbook(io.BytesIO(sheets(Draft=FRAME[:30], Houses=FRAME)))
    hidden.active, hidden["Draft"].sheet_state = 1, "hidden"
    names = ["Größe", *(f"column {n}" for n in range(30))]
    for content in [
        binary(book.save),
        binary(hidden.save),
        sheets(Names=FRAME[:0], Houses=FRAME),
        sheets(Names=pd.DataFrame({"name": names[:4], "meaning": "A size"}), Houses=FRAME),
        sheets(Names=pd.DataFrame({"name": names, "meaning": "A size"}), Houses=FRAME),
        sheets(Houses=FRAME, More=pd.concat([FRAME, -FRAME[["Größe"]]])),
    ]:
        assert_same(load(content), load(CLEAN))


@pytest.mark.parametrize("delimiter", " ,")
@pytest.mark.parametrize("target", ["size", "Größe"])
def test_numpys_commented_header_names_the_columns(load, delimiter, target):
    numbers = FRAME.drop(columns="town")
    layout = {"delimiter": delimiter, "header": delimiter.join(numbers), "encoding": "utf-8"}
    saved = binary(np.savetxt, X=numbers, **layout)
    assert_same(load(saved, target), load(numbers.to_csv(index=False), target))


def test_a_zipped_csv_is_called_that(load):
    with pytest.raises(TableError, match="a zip archive.*Unpack it"):
        load(binary(FRAME.to_csv, compression="zip"))


@pytest.mark.parametrize("target", "xy")
@pytest.mark.parametrize(
    "usual, odd",
    [
        ("$1.{}M", "$500K"),
        ("${}", "€20"),
        ("{} kg", "300 g"),
        ("{}%", "0.5"),
        ("{}", "<5"),
        ("{}", "about 12"),
        ("{}", "free"),
        ("{}", "15 ft"),
        ("0.{}", "15¢"),
        ("{}", "15²"),
        ("{}.5", "15.5¹"),
    ],
)
def test_a_cell_that_is_not_like_the_other_numbers_is_refused(load, usual, odd, target):
    cells = [odd if n == 15 else usual.format(n) for n in range(10, 50)]
    with pytest.raises(TableError, match=re.escape(f"'y' holds {odd!r} in row 7.") + ".*--missing"):
        load(column(cells), target)
    gap = column([None if n == 15 else n for n in range(10, 50)])
    assert_same(load(column(cells), target, missing=[odd]), load(gap, target), close=True)


def test_sparse_remarks_are_text_and_a_few_mixed_values_are_labels(load):
    years = ["< 1 year", *(f"{n} years" for n in range(1, 11)), "10+ years"] * 5
    remarks = [f"call back {n}" if n % 8 == 0 else "" for n in range(60)]
    notes = said(load(FRAME.assign(years=years, remark=remarks).to_csv(index=False)))
    assert "'years' is read as 12 labels" in notes and "'remark' is read as 9 labels" in notes


@pytest.mark.parametrize(
    "forms", [["${}K", "$1.{}M"], ["{}K", "1.{}M", "{}", "2.{}B"], ["1.{}", "1,{}"]]
)
def test_units_in_equal_shares_are_refused(load, forms):
    amounts = [forms[n % len(forms)].format(n + 10) for n in range(60)]
    with pytest.raises(TableError, match="'value' holds .* in row 3"):
        load(FRAME.assign(value=amounts).to_csv(index=False))


def test_seats_are_left_out(load):
    seats = [f"{n // 6 + 1}{'ABCDEF'[n % 6]}" for n in range(60)]
    assert_same(load(FRAME.assign(seat=seats).to_csv(index=False)), load(CLEAN))


@pytest.mark.parametrize("every", [1, 12])
def test_dates_give_one_result_however_they_are_stored(load, every):
    days = pd.Timestamp("2020-06-18") + pd.to_timedelta(np.arange(60) // every * 3, "D")
    text = load(FRAME.assign(date=days).to_csv(index=False))
    assert ("date" in text.inputs) == (every == 12)
    serial = (days - pd.Timestamp("1899-12-30")).days
    for stored in (serial, days.strftime("%Y%m%d"), (serial - 25569) * 86400):
        found = load(FRAME.assign(date=stored).to_csv(index=False))
        assert_same(found, text)
        assert found.notes == text.notes
    assert_same(load(sheets(Houses=FRAME.assign(date=days))), text)
    salaries = load(FRAME.assign(candidate_salary=serial).to_csv(index=False))
    assert_same(load(FRAME.assign(date=serial).to_csv(index=False), keep="date"), salaries)


@pytest.mark.parametrize("name, count", [("size", 1), ("size", 15), ("rooms", 9), ("Größe", 1)])
def test_a_wild_cell_is_named_and_settled_by_a_flag(load, name, count):
    def holding(value):
        frame = FRAME.assign(size=FRAME["size"] / 100).astype(object)
        frame.loc[np.concatenate(list(split_rows(60, 0).values()))[-count:], name] = value
        return frame.to_csv(index=False)

    with pytest.raises(TableError, match=f"'{name}' holds -9999.0 in row .*--missing -9999"):
        load(holding(-9999))
    assert_same(load(holding("-9999.0"), missing=-9999), load(holding("")))
    assert rows(load(holding(-9999), keep=name)) == 60


def test_the_flag_that_is_offered_for_a_wild_float32_works(load):
    x = np.r_[RNG.normal(size=39), -999.9].astype("float32")
    content = binary(np.savez, x=x, y=np.arange(40))
    with pytest.raises(TableError) as refusal:
        load(content, "y", "data.npz")
    offered = re.search(r"--missing (\S+)", str(refusal.value))[1]
    assert "median (1 in all)" in said(load(content, "y", "data.npz", missing=offered))


def test_long_tails_doses_and_the_pixels_of_digits_are_not_wild():
    assert [wild_number(np.r_[0:200, far]) for far in (-998, -999, 5000)] == [None, -999, 5000]
    sparse, usual = np.r_[np.zeros(190), 1:10], np.r_[np.full(120, -9999.0), 20:80]
    assert [wild_number(np.r_[sparse, far]) for far in (99, -999, 1e6)] == [None, -999, 1e6]
    assert wild_number(usual) == -9999
    tails = np.random.default_rng(0).lognormal(0, 1.5, (100, 1000))
    for numbers in [
        *tails,
        np.tile([0.0, 1, 100], 20),
        *bundled.digits()[0][::10].reshape(-1, 784).T,
    ]:
        assert wild_number(numbers.astype(float)) is None


def test_sodium_is_a_class_and_north_america_may_be(load):
    assert load(column(["Na", "K", "Ca"] * 12), "y").classes == ["Na", "K", "Ca"]
    assert load(column(["NA", "spam", "ham"] * 12), "y").classes == ["spam", "ham"]
    assert load(column(["na", "k", "ca"] * 12), "y", keep="y").classes == ["na", "k", "ca"]
    with pytest.raises(TableError, match="'y' holds 'na' in row 2"):
        load(column(["na", "k", "ca"] * 12), "y")
    with pytest.raises(TableError, match="'y' holds 'NA' in row 2"):
        load(column(["NA", "K", "Mg"] * 12), "y")
    assert load(column(["NA", "Yes", "No"] * 12), "y").classes == ["Yes", "No"]
    regions = column(["EU", "NA", "APAC"] * 12)
    with pytest.raises(TableError, match="'y' holds 'NA' in row 3.*--missing NA.*--keep"):
        load(regions, "y")
    assert load(regions, "y", keep="y").classes == ["EU", "NA", "APAC"]
    assert load(regions, "y", missing="NA").classes == ["EU", "APAC"]


@pytest.mark.parametrize(
    "extra", [{}, {"id": range(0, 2100, 7)}, {"who": [f"p{n}" for n in range(300)]}]
)
def test_equal_rows_stay_on_one_side_of_the_split(load, extra):
    problem = load(pd.concat([FRAME] * 5).assign(**extra).to_csv(index=False))
    sizes = [set(x[:, 0]) for x, _ in problem.parts.values()]
    assert list(map(len, sizes)) == [42, 6, 12] and len(set.union(*sizes)) == 60
    assert rows(problem) == 300


def test_rows_that_must_repeat_are_no_copies(load):
    answers = np.random.default_rng(0).choice(["yes", "no"], (200, 3))
    problem = load(pd.DataFrame(answers, columns=["a", "b", "y"]).to_csv(index=False), "y")
    assert [len(x) for x, _ in problem.parts.values()] == [140, 20, 40]


@pytest.mark.parametrize("count, never", [(100, "_encode"), (600, "_read")])
def test_too_many_labels_are_refused_before_any_input_is_made(load, monkeypatch, count, never):
    monkeypatch.delattr(features, never)
    labels = np.random.default_rng(0).choice([f"t{n}" for n in range(30)], (count, 40))
    with pytest.raises(TableError, match="more than 1,000 inputs"):
        load(pd.DataFrame(labels).add_prefix("c").assign(y=range(count)).to_csv(index=False), "y")


def test_a_sample_counts_no_labels_in_what_may_be_text_or_numbers():
    samples = [[*"abc"] * 9, [*"abc"] * 9 + ["d"], ["$1", "2,5", "3 kg", "NA", "?", "-"] * 9]
    assert list(map(least_inputs, samples)) == [3, 0, 0]


def padded_workbook(file):
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", b" " * (MAX_BYTES + 1))


@pytest.mark.parametrize(
    "content, cause",
    [
        # The quote would be an error of its own, if the reader went on past the limit.
        (lambda: "x,y\n" + "1,2\n" * 100_001 + '1,"\n2,"\n', "more than 100,000 rows"),
        (lambda: "y," + "x," * 1_000_000, "more than 1,000 inputs"),
        (lambda: gzip.compress(b"1,2\n" * (MAX_BYTES // 4 + 1), 1), "20 MB when unpacked"),
        (lambda: binary(padded_workbook), "20 MB when unpacked"),
        (lambda: binary(pd.DataFrame({"y": np.zeros(100_001)}).to_parquet), "100,000 rows"),
        (
            lambda: binary(pd.DataFrame({"y": ["x" * 1000] * 30_000}).to_parquet),
            "20 MB when unpacked",
        ),
    ],
    ids=range(6),
)
def test_the_limits_hold_in_every_format(load, content, cause):
    with pytest.raises(TableError, match=cause):
        load(content(), "y")

"""Users' tables, as people save them."""

import gzip
import io
import zipfile

import numpy as np
import pandas as pd
import pytest

from secondorder import compare as own_data
from secondorder.compare.options import Options
from secondorder.compare.table import MAX_BYTES, TableError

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
    "parquet with an index": binary(FRAME.set_index("size").to_parquet),
}


@pytest.fixture
def load(tmp_path):
    def read(content, target="Größe", name="data.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return own_data.load(path, target, 0, Options(**options))

    return read


def assert_same(found, expected):
    for part, arrays in expected.parts.items():
        for ours, theirs in zip(found.parts[part], arrays, strict=True):
            np.testing.assert_array_equal(ours, theirs)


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
    problem = own_data.load(tmp_path / "data.npz", "Y", seed=0)
    assert_same(problem, load(CLEAN))
    assert "'other'" in " ".join(problem.notes)


def test_gaps_and_text_are_handled_and_reported(load):
    frame = FRAME.astype(object).assign(id=[f"h{i}" for i in range(60)], one=1)
    frame.loc[:2, "size"], frame.loc[3, "rooms"], frame.loc[4:5, "Größe"] = "", "many", "NA"
    problem = load(frame.to_csv(index=False))
    notes = " ".join(problem.notes)
    for said in (
        "'size': empty cells take the training rows' median (3 in all)",
        "'many'",
        "an empty target are left out: 2",
        "'id' is left out",
        "'one' is left out",
        "'town' is text",
    ):
        assert said in notes
    assert sum(len(x) for x, _ in problem.parts.values()) == 58
    assert all(np.isfinite(x).all() for x, _ in problem.parts.values())


def test_numbers_with_two_readings_are_reported(load):
    grouped = FRAME.assign(size=[f"{n:,}" for n in range(980, 1040)]).to_csv(index=False)
    assert "1,000 have two readings" in " ".join(load(grouped).notes)
    assert_same(load(grouped), load(FRAME.assign(size=range(980, 1040)).to_csv(index=False)))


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
        (CLEAN + "1,2,x,3,4\n", "Line 62 has 5 cells"),
        (CLEAN.split("\n")[0], "0 usable rows"),
        ("Größe\n1\n2\n", "at least two columns"),
        (FRAME.assign(Größe=1).to_csv(index=False), "one value"),
        (FRAME.assign(Größe=[f"a{i}" for i in range(60)]).to_csv(index=False), "neither numbers"),
        (b"PK\x03\x04" + bytes(40), "workbook"),
        (b"PAR1\x15" + bytes(40), "not a whole Parquet"),
        (gzip.compress(CLEAN.encode())[:-30], "not a whole gzip"),
        (CLEAN.encode("mac_roman"), "pass --encoding or --delimiter"),
        (GERMAN.replace(";", ":"), "pass --encoding or --delimiter"),
        (CLEAN.split("\n", 1)[1], "no header"),
    ],
    ids=range(15),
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
    with pytest.raises(TableError, match="the limit is 20 MB"):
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
    assert "Warning: 'y' mixes" in said(load(column(["$1", "€2", "$3"] * 8), "y"))


@pytest.mark.parametrize("gap", [".", "..", "N.A.", "#DIV/0!", "—", "missing", "k. A."])
def test_many_gaps_do_not_turn_numbers_into_labels(load, gap):
    problem = load(column([gap if n % 4 == 0 else n % 10 for n in range(28)]), "y")
    assert not problem.classes and rows(problem) == 21


@pytest.mark.parametrize(
    "cells, labels",
    [
        (["Yes", "No", "yes", "Yes", "NO", "No"], ["No", "Yes"]),
        (["Café", "Café", "Cafe\u0301", "big  bar", "big bar", "big bar"], ["Café", "big bar"]),
        (["AA", "Aa", "aa"], None),
        (["+", "-"], None),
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
    assert "Summary rows are left out: 1, the first" in said(load(SAVED["total"]))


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
    with pytest.raises(TableError, match="Line 2 has 3 cells"):
        load("id,y\n" + "".join(f"{n},{n % 7},5\n" for n in range(30)), "y")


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
    assert problem.classes == labels and f"Read as {encoding}," in said(problem)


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
    assert rows(load(column(["1", "2", "3", "4+"] * 10), "y", task="regression")) == 30
    for options, cause in [
        ({"drop": "street"}, "no column 'street'"),
        ({"drop": "größe"}, "cannot be dropped"),
        ({"task": "classification"}, "up to 30 labels"),
        ({"encoding": "ascii"}, "not ascii"),
    ]:
        with pytest.raises(TableError, match=cause):
            load(CLEAN, **options)
    with pytest.raises(TableError, match="regression needs numbers"):
        load(CLEAN, "town", task="regression")


@pytest.mark.parametrize(
    "name, value", [("encoding", "hex"), ("delimiter", "ab"), ("decimal", ";"), ("task", "both")]
)
def test_a_wrong_choice_is_refused(name, value):
    with pytest.raises(ValueError, match=f"{name} cannot be"):
        own_data.Parameters.parse({name: value})


def test_class_codes_get_a_hint_and_a_flag(load):
    codes = column([str(n % 12) for n in range(47)] + ["11.0"])
    assert "--task classification" in said(load(codes, "y"))
    assert sorted(load(codes, "y", task="classification").classes, key=int) == [
        str(n) for n in range(12)
    ]


@pytest.mark.parametrize(
    "target, extra",
    [
        ("town", lambda frame: range(100, 160)),
        ("town", lambda frame: frame["town"].str[:2]),
        ("rooms", lambda frame: np.where(frame["rooms"] > 3, "yes", "no")),
        ("size", lambda frame: frame["size"] > 1500),
        ("size", lambda frame: frame["size"] * 10.764),
        ("size", lambda frame: np.log(frame["size"] + 30)),
        ("size", lambda frame: range(60)),
    ],
)
def test_a_column_that_gives_the_target_away_is_named(load, target, extra):
    frame = FRAME.sort_values(target)
    assert "Warning" not in said(load(frame.to_csv(index=False), target))
    leaking = frame.assign(extra=extra).to_csv(index=False)
    assert "Warning: 'extra' alone gives the target" in said(load(leaking, target))


def test_duplicates_across_the_split_are_counted(load):
    problem = load(pd.concat([FRAME, FRAME]).assign(id=range(120)).to_csv(index=False))
    train, *others = (x[:, 0] for x, _ in problem.parts.values())
    repeated = sum(np.isin(sizes, train).sum() for sizes in others)
    assert FRAME["size"].is_unique and f"Warning: {repeated} of the 36" in said(problem)


def test_a_thousand_inputs_are_within_the_limit(load):
    flags = np.random.default_rng(0).random((20, 1001)) < 0.5
    for write, name in [
        (lambda x: binary(np.savez, x=x, y=np.arange(20)), "data.npz"),
        (lambda x: pd.DataFrame(1 * x).add_prefix("c").assign(y=range(20)).to_csv(), "data.csv"),
    ]:
        assert load(write(flags[:, 1:]), "y", name).parts["train"][0].shape == (14, 1000)
        with pytest.raises(TableError, match="more than 1,000 inputs"):
            load(write(flags), "y", name)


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


def padded_workbook(file):
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", b" " * (MAX_BYTES + 1))


@pytest.mark.parametrize(
    "content, cause",
    [
        # The quote would be an error of its own, if the reader went on past the limit.
        (lambda: "x,y\n" + "1,2\n" * 100_001 + '1,"\n2,"\n', "more than 100,000 rows"),
        (lambda: "y," + "x," * 1_000_000, "more than 1,000 inputs"),
        (lambda: gzip.compress(b"1,2\n" * (MAX_BYTES // 4 + 1), 1), "unpacks"),
        (lambda: binary(padded_workbook), "unpacks"),
        (lambda: binary(pd.DataFrame({"y": np.zeros(100_001)}).to_parquet), "100,000 rows"),
        (lambda: binary(pd.DataFrame({"y": ["x" * 1000] * 30_000}).to_parquet), "unpacks"),
    ],
    ids=range(6),
)
def test_the_limits_hold_in_every_format(load, content, cause):
    with pytest.raises(TableError, match=cause):
        load(content(), "y")

"""Dates that a spreadsheet saved as its count of days are never taken for dates, nor dates for them."""

import datetime as dt
import io

import numpy as np
import polars as pl
import pytest

import rulewood as rw

DAYS = [dt.date(2024, 1, 15) + dt.timedelta(days) for days in range(40)]
SERIALS = list(range(45306, 45346))
LABELS = ["a"] * 20 + ["b"] * 20


def fitted(cells):
    return rw.C45Classifier().fit(pl.DataFrame({"day": cells}), LABELS)


def as_file(cells, name):
    table, out = pl.DataFrame({"day": cells, "other": 1}), io.BytesIO()
    {"csv": table.write_csv, "xlsx": table.write_excel, "parquet": table.write_parquet}[name.split(".")[1]](out)
    return out.getvalue()


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.parquet"])
@pytest.mark.parametrize(("trained", "scored"), [(DAYS, SERIALS), (SERIALS, DAYS)], ids=["dates", "serials"])
def test_a_scoring_file_in_the_other_form_is_refused(read, name, trained, scored):
    model = fitted(trained)
    with pytest.raises(rw.DataError, match=r"'day'.*(serial number|in training)"):
        model.predict(read(as_file(scored, name), name, schema=model.schema_))


@pytest.mark.parametrize(("usual", "other"), [(DAYS, SERIALS), (SERIALS, DAYS)], ids=["dates", "serials"])
def test_one_cell_in_the_other_form_is_refused_in_training_and_scoring(read, usual, other):
    content = as_file([*map(str, usual), str(other[0])], "a.csv")
    for schema in (None, fitted(usual).schema_):
        with pytest.raises(rw.DataError, match=r"'day'.*row 42.*serial number"):
            read(content, schema=schema)


@pytest.mark.parametrize(("trained", "scored"), [(DAYS, SERIALS), (SERIALS, DAYS)], ids=["dates", "serials"])
def test_a_table_or_row_in_the_other_form_is_refused(trained, scored):
    model, table = fitted(trained), pl.DataFrame({"day": scored})
    for rows in (table, table.cast(pl.String), table.to_pandas(), table.to_numpy(), np.array([scored], object).T):
        with pytest.raises(rw.DataError, match="'day' held"):
            model.predict(rows)
    exec(model.to_python(), exported := {})
    for predict in (model.predict_one, exported["predict"]):
        for cell in (scored[0], str(scored[0])):
            with pytest.raises(ValueError, match="'day'"):
                predict({"day": cell})


def test_serial_numbers_under_the_name_of_a_date_get_a_notice(read):
    assert read("OrderDate,update,due_date,salary\n45306,45306,3,45306\n45307,45307,4,45307\n").row(0)[0] == 45306
    assert "lost their format: 'OrderDate'." in read.notices

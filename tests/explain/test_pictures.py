import re
import warnings
from itertools import combinations
from xml.etree import ElementTree

import matplotlib
import numpy as np
import polars as pl
import pytest
from matplotlib.image import imread

import rulewood as rw
from benchmarks.tables import suite_set
from rulewood.explain.pictures import fonts
from rulewood.explain.pictures.colours import INK
from rulewood.explain.pictures.drawing import Box, Label, Line
from tests.explain.cases import NAMES, fitted, made, new_rows, quietly
from tests.support import AWKWARD, buys_computer, needs, split_pair

KINDS = ["C45Classifier", "RipperClassifier", "TANClassifier", "NaiveBayesClassifier", "GradientBoostingClassifier"]


def marks(picture, kind):
    return [mark for mark in picture.drawing.marks if isinstance(mark, kind)]


def words(picture):
    return [node.text for node in ElementTree.fromstring(picture.to_svg()).iterfind(".//{*}text")]


def assert_legible(picture):
    spans = []
    for label in marks(picture, Label):
        width = fonts.text_width(label.text, label.size, label.bold)
        left = label.x - label.align * width
        spans.append((left, left + width, label.y - 0.8 * label.size, label.y + 0.2 * label.size, label.text))
        assert 0 <= left <= left + width <= picture.drawing.width and 0 < label.y < picture.drawing.height
    for one, other in combinations(spans, 2):
        assert one[1] <= other[0] or other[1] <= one[0] or one[3] <= other[2] or other[3] <= one[2], (one, other)
    assert not re.search(r'="[^"]*\b(nan|inf)\b', picture.to_svg().partition(">")[2])


@pytest.mark.parametrize("name", NAMES)
def test_every_learner_draws_legibly(name):
    model = fitted(name, 1)
    for options in ({}, {"direction": "right", "max_items": 3}, {"row": new_rows(1)[2]}):
        assert_legible(picture := quietly(model.plot, **options))
        assert type(model).__name__ in words(picture)[0]


@pytest.mark.parametrize("name", KINDS)
def test_nineteen_classes_with_long_names(name, shared):
    X, y, _ = suite_set("soybean")
    X = X.rename(lambda name: f"{name} as it was noted down in the field by whoever was there " * 3)
    assert_legible(quietly(made(name).fit, X, y + " of the soybean plant" * 4).plot())


@pytest.mark.parametrize("name", KINDS)
def test_users_text_stays_text(name, tmp_path):
    levels = ["$x$", "$\\frac{$", "<script>alert(1)</script>", "\x00\x1b", *(a for a in AWKWARD if a.isascii())]
    X, y = pl.DataFrame({"<b>$a_b$": levels * 12}), pl.Series("]]>&", ["<i>", "$5 or $6"] * 6 * len(levels))
    y = y.gather(np.tile(np.arange(len(levels)) % 2, 12))
    picture = quietly(made(name).fit, X, y).plot()
    tags = {node.tag.partition("}")[2] for node in ElementTree.fromstring(picture.to_svg()).iter()}
    assert tags <= {"svg", "rect", "path", "text", "title"} and any("<b>$a_b$" in text for text in words(picture))
    with matplotlib.rc_context({"text.usetex": True}):
        for suffix, start in (("png", b"\x89PNG"), ("PDF", b"%PDF"), ("svg", b"<svg")):
            quietly(picture.save, tmp_path / f"x.{suffix}", dpi=30)
            assert (tmp_path / f"x.{suffix}").read_bytes().startswith(start)


def test_branches_and_bars_follow_the_rows():
    picture = rw.CARTClassifier().fit(*split_pair(1, 2, 30, 90)).plot()
    thin, thick = (line.width for line in marks(picture, Line))
    first, second = [box.width for box in marks(picture, Box) if box.height == 7][:2]
    assert thick / thin == pytest.approx(3) == second / first
    assert {"x", "≤ 1.5", "> 1.5", "120 rows", "100% of 30 rows"} <= set(words(picture))


@pytest.mark.parametrize("form", [dict, lambda row: pl.DataFrame([row]), lambda row: list(row.values())])
def test_the_rows_path_is_marked(form):
    model = rw.C45Classifier().fit(*buys_computer())
    picture = model.plot(row=form({"age": "<=30", "income": "low", "student": None, "credit_rating": "fair"}))
    assert sum(line.colour == INK for line in marks(picture, Line)) == 3
    assert {"60% of the row", "40% of the row"} <= set(words(picture))


def test_limits_cut_the_picture_and_say_so():
    model = rw.ID3Classifier().fit(*buys_computer())
    assert "Cut to fit: 4 of 5 leaves are not shown." in words(model.plot(max_depth=1))
    assert "Cut to fit: 5 of 5 leaves are not shown." in words(model.plot(max_depth=0))
    X = pl.DataFrame({"x": [f"v{number}" for number in range(300)] * 5})
    bushy = rw.ID3Classifier().fit(X, [0, 1] * 750)
    assert {"281 more branches", "v299"} <= set(words(bushy.plot(row={"x": "v299"})))
    x = np.repeat(np.arange(1500.0), 2)[:, None]
    assert_legible(rw.CARTClassifier(prune=False).fit(x, x[:, 0] % 2).plot(row=x[700]))


def test_mistakes_are_named(tmp_path):
    model = fitted("CARTClassifier")
    with pytest.raises(rw.ParameterError, match=r"\.svg, \.png or \.pdf"):
        model.plot().save(tmp_path / "tree.jpg")
    for options in ({"max_depth": -1}, {"max_items": 501}, {"direction": "up"}):
        with pytest.raises(rw.ParameterError, match=next(iter(options))):
            model.plot(**options)
    with pytest.raises(rw.DataError, match="holds 2 rows"):
        quietly(model.plot, row=new_rows(0, 2))


def chinese_png(path, low):
    rw.CARTClassifier().fit(*split_pair(low, "老")).plot().save(path, dpi=60)
    return imread(path)


def test_chinese_is_drawn(tmp_path):
    needs(fonts.font_for("青", False), "no Chinese font is installed")
    with warnings.catch_warnings(action="error"):
        assert not np.array_equal(chinese_png(tmp_path / "a.png", "中"), chinese_png(tmp_path / "b.png", "大"))
        rw.CARTClassifier().fit(*split_pair("青", "老")).plot().save(tmp_path / "a.pdf")


def test_a_character_without_a_font_gets_one_message(tmp_path, monkeypatch):
    monkeypatch.setattr(fonts, "machine_fonts", list)
    fonts.font_for.cache_clear()
    with pytest.warns(rw.RulewoodWarning, match="no font for '中', '老'.*Noto Sans CJK") as caught:
        chinese_png(tmp_path / "a.png", "中")
    fonts.font_for.cache_clear()
    assert len(caught) == 1


def test_notebooks_show_fitted_models_as_pictures():
    assert "DejaVu" not in rw.C45Classifier()._repr_mimebundle_()["text/html"]
    model = fitted("C45Classifier")
    assert model.plot().to_svg() in model._repr_mimebundle_()["text/html"]


def test_a_bayesian_network_shows_its_beliefs():
    wet = {"yes": {"yes": 0.9, "no": 0.1}, "no": {"yes": 0.2, "no": 0.8}}
    network = rw.BayesianNetwork({"rain": {"yes": 0.1, "no": 0.9}, "wet": wet}, {"wet": ["rain"]})
    assert "27.0%" in network._repr_html_()
    assert {"Given wet = yes", "33.3%", "100.0%"} <= set(words(network.plot({"wet": "yes"})))

import numpy as np
import polars as pl
import pytest
from lxml import html
from numpy.testing import assert_allclose
from sklearn.calibration import calibration_curve
from sklearn.metrics import precision_recall_curve, roc_curve

import rulewood as rw
from benchmarks.browser import CHROMIUM, chromium
from rulewood.assess.report import curves
from rulewood.assess.tallies import ClassTally
from tests.catalog import CLASSIFIERS, REGRESSORS, each, quick
from tests.support import mixed_table, needs, split_pair

SCRIPT = "<script>alert(1)</script>"
IMAGE = '"><img src=x onerror=alert(2)>'

pytestmark = pytest.mark.filterwarnings("ignore::rulewood.RulewoodWarning")


def sections(report):
    found = html.fromstring(report.to_html()).xpath("//section")
    return {section.get("id"): " ".join(section.text_content().split()) for section in found}


@pytest.fixture(scope="module")
def browser():
    needs(CHROMIUM, "Chromium is not on the PATH")
    with chromium() as running:
        yield running


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a page, and fails the test on any message, dialog or request but that for the page."""
    page, events, path = browser.new_page(viewport={"width": 1280, "height": 720}), [], tmp_path / "page.html"
    for kind in ("console", "pageerror"):
        page.on(kind, lambda event: events.append(str(event)))
    page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.url == path.as_uri() or events.append(request.url))

    def show(document):
        document.save(path)
        page.goto(path.as_uri())
        return page

    yield show
    page.close()
    assert events == []


def test_a_tree_folds_and_its_rules_sort(opened):
    X, y = mixed_table(0, 600)
    model = rw.ID3Classifier().fit(X, y)
    page = opened(rw.report(model, *mixed_table(1)))
    shown, root = page.locator("#tree tbody tr:visible"), page.locator("#tree button").first
    at_first = shown.count()
    assert 20 < at_first <= 41
    root.click()
    assert shown.count() == 1
    root.press("Enter")
    assert shown.count() == at_first
    page.click("text=Unfold all")
    assert shown.count() == len(model.model_.shape.split)
    page.click('text="Fold all"')
    assert shown.count() == 1 + len(model.model_.shape.children(0))

    page.click("#rules summary")
    for reverse in (False, True):
        page.click("#rules th:last-child button")
        rows = [float(cell) for cell in page.locator("#rules td:last-child").all_text_contents()]
        assert rows == sorted(model.rules()["rows"], reverse=reverse)


def test_the_summary_fits_the_first_screen_and_printing_opens_what_is_closed(opened):
    page = opened(rw.report(rw.compare(*mixed_table(0), learners=["c45", "naive-bayes"], costs={("c0", "c1"): 4})))
    box = page.locator("#summary").bounding_box()
    assert box["y"] + box["height"] < 720
    assert page.locator("svg").count() == 5
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator("details:not([open])").count() == 0
    assert page.pdf().startswith(b"%PDF")


@pytest.mark.parametrize("learner", ["c45", "ripper", "naive-bayes"])
def test_markup_in_the_table_stays_text(opened, learner):
    X, y = split_pair(SCRIPT, IMAGE, 40, 60)
    X, y = X.rename({"x": IMAGE}), pl.Series(f"</title>{SCRIPT}", np.where(y == "a", SCRIPT, "</svg><b>"))
    for document in (rw.report(rw.compare(X, y, learners=[learner], folds=3)), rw.steps(learner, X, y)):
        page = opened(document)
        assert (page.locator("script").count(), page.locator("img, b").count()) == (1, 0)
        assert SCRIPT in page.inner_text("main") and SCRIPT in page.title()


def test_curves_equal_scikit_learns():
    rng = np.random.default_rng(0)
    chances = (rng.integers(100, size=3000) + 0.5) / 100
    labels, tally = (rng.random(3000) < chances).astype(np.int32), ClassTally(["a", "b"])
    for rows in np.array_split(np.arange(3000), 3):
        tally.add(labels[rows], np.column_stack([1 - chances, chances])[rows], labels[rows], np.ones(len(rows)))
    second = tally.rankings()[1]
    for ranking, truth, scores in ((second, labels, chances), (curves.mirrored(second), 1 - labels, 1 - chances)):
        assert_allclose(curves.roc(ranking), roc_curve(truth, scores, drop_intermediate=False)[:2])
        assert_allclose(
            curves.calibration(ranking), calibration_curve(truth, scores, n_bins=10, strategy="uniform")[::-1]
        )
        precision, recall, _ = precision_recall_curve(truth, scores)
        ours = set(zip(*np.round(curves.precision_recall(ranking), 9), strict=True))
        assert ours >= set(zip(recall[:-1].round(9), precision[:-1].round(9), strict=True))


@each(CLASSIFIERS)
def test_every_classifier_is_reported_with_its_true_accuracy(name):
    model, (X, y) = quick(name).fit(*mixed_table(0)), mixed_table(1)
    parts = sections(rw.report(model, X, y))
    assert {"summary", "data", "model", "results", "curves"} <= set(parts)
    assert parts["summary"].startswith(f"{model.score(X, y):.1%}")


@each(REGRESSORS)
def test_every_regressor_is_reported(name):
    X, y = mixed_table(0, 100)
    parts = sections(rw.report(quick(name), X, np.unique(y, return_inverse=True)[1] * 1.5))
    assert "RMSE" in parts["summary"] and "curves" not in parts


def test_an_unfitted_estimator_is_cross_validated_at_several_sizes_and_left_unfitted():
    X, y = mixed_table(0)
    parts = sections(rw.report(model := rw.C45Classifier(), X, y))
    accuracy = rw.compare(X, y, learners=["c45"]).results["c45"].scores.metrics["accuracy"]
    assert parts["summary"].startswith(f"{accuracy:.1%}") and "max_depth=2" in parts["sizes"]
    assert not hasattr(model, "model_")


def test_warnings_head_the_summary():
    X, y = mixed_table(0)
    assert "'answer'" in sections(rw.report(rw.C45Classifier(), X.with_columns(answer=y), y))["summary"][:200]
    fitted = rw.C45Classifier().fit(X, y)
    assert "'answer'" not in sections(rw.report(fitted, X.with_columns(answer=y), y))["summary"]
    noise = np.random.default_rng(0).permutation(y)
    assert "none does measurably better" in sections(rw.report(rw.compare(X, noise, learners=["oner"])))["summary"]


def test_one_class_a_new_class_and_many_classes():
    X, y = mixed_table(0)
    model = rw.C45Classifier().fit(X, y)
    assert "curves" not in sections(rw.report(model, X[:1], y[:1]))
    assert "weakest on “new”" in sections(rw.report(model, X, np.where(y == "c0", "new", y)))["summary"]
    assert "one leaf" in sections(rw.report(rw.C45Classifier(), X, ["a"] * 300))["summary"]
    assert "commonest mistakes" in sections(rw.report(rw.NaiveBayesClassifier(), *mixed_table(0, 400, 40)))["results"]


def test_clear_refusals():
    with pytest.raises(rw.ParameterError, match="needs a labelled table"):
        rw.report(rw.C45Classifier())
    with pytest.raises(rw.ParameterError, match="Give a rulewood estimator"):
        rw.report("c45", *mixed_table(0))


def test_a_report_works_inside_a_notebooks_frame(browser):
    page = browser.new_page()
    page.set_content(rw.report(rw.C45Classifier().fit(*mixed_table(0)), *mixed_table(1))._repr_html_())
    frame = page.frame_locator("iframe")
    frame.locator("nav a").last.click()
    frame.locator("#tree button").first.click()
    assert frame.locator("#tree tbody tr:visible").count() == 1
    page.close()

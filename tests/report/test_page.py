import base64
import re
import shutil
from xml.etree import ElementTree

import nbclient
import nbformat
import numpy as np
import pytest
from matplotlib.figure import Figure
from playwright.sync_api import sync_playwright

import lamella
from lamella import losses, nn
from tests.estimators.common import FRAME, LABEL, VALUE, X, classifier, ignore_drift, regressor
from tests.model.test_storage import MODELS

HOSTILE = "<script>alert(1)</script>"


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    frame = FRAME.rename(columns={"size": "面积 $x_{", "colour": HOSTILE, "noise": "$a$ & $b$"})
    y = np.where(LABEL == "yes", "是", "<img src=x>")
    path = tmp_path_factory.mktemp("report") / "page.html"
    classifier(max_iter=3).fit(frame[:200], y[:200]).report(path, X=frame[200:], y=y[200:])
    return path


def test_users_text_stays_text_in_the_plots(page):
    plots = [
        ElementTree.fromstring(base64.b64decode(svg)) for svg in re.findall(r'base64,([^"]+)', page.read_text("utf-8"))
    ]
    texts = {element.text for plot in plots for element in plot.iter() if element.tag.endswith("text")}
    assert {"面积 $x_{", "$a$ & $b$", "是", "<img src=x>"} <= texts


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
@pytest.mark.parametrize("width", [1280, 375])
def test_in_a_browser(page, width):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab, events = browser.new_page(viewport={"width": width, "height": 800}, offline=True), []
        for event in ("request", "dialog", "pageerror"):
            tab.on(event, lambda happened: events.append(getattr(happened, "url", happened)))
        tab.goto(page.as_uri())
        assert events == [page.as_uri()]
        assert tab.locator("h2").all_inner_texts()[:3] == ["How good it is", "What drives it", "Where it fails"]
        assert HOSTILE in tab.locator("#mistakes").inner_text()
        assert tab.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 8
        assert tab.evaluate("document.scripts.length == 0 && document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.parametrize("name", MODELS)
@ignore_drift
def test_every_kind_of_model_has_a_report(name, tmp_path):
    model, x = MODELS[name]()
    model.report(tmp_path / "with.html", x, np.roll(model.predict(x), 1, axis=0))
    assert "Worst mistakes" in (tmp_path / "with.html").read_text("utf-8")


def test_a_report_without_rows_and_the_most_important_column(tmp_path):
    model = regressor().fit(FRAME, VALUE)
    model.report(tmp_path / "a.html")
    assert "Validation: R²" in (text := (tmp_path / "a.html").read_text("utf-8"))
    assert "Residuals" not in text
    model.report(tmp_path / "a.html", FRAME, VALUE)
    text = (tmp_path / "a.html").read_text("utf-8")
    assert "<th>Predicted</th><th>size</th><th>noise</th>" in text
    assert re.search("<td>size</td>.*Higher values raise it.*\n.*<td>noise</td>.*Higher values lower it", text)


def test_a_report_names_the_weak_segment_and_the_worst_row(tmp_path):
    frame = FRAME.assign(id=[f"K{number}" for number in range(300)])
    y = VALUE + 3 * (FRAME.colour == "red") * np.random.default_rng(0).standard_normal(300)
    regressor().fit(frame, VALUE).report(tmp_path / "a.html", frame, np.where(frame.id == "K7", 30, y))
    text = (tmp_path / "a.html").read_text("utf-8")
    assert "<td>colour</td><td>red</td>" in text
    assert "<tbody><tr><td>8</td><td>K7</td><td>30</td>" in text
    assert "Worse on test rows" in text


def test_a_plot_takes_an_axis():
    ax = lamella.plots.confusion_matrix(Figure().subplots(), ["a", "a", "b", "a"], ["a", "b", "b", "b"])
    assert {text.get_position(): text.get_text() for text in ax.texts} == {(0, 0): "1", (1, 0): "2", (1, 1): "1"}


def test_a_trace_changes_nothing_and_joins_residual_links():
    net = nn.Sequential(nn.Residual(nn.BatchNorm1d(3)), nn.Linear(3, 1))
    trace = lamella.trace(net, X[:4], VALUE[:4], loss=losses.MSE())
    assert not net[0][0].running_mean.any()
    assert [trace.entries[i].name for i in trace["0 Residual"].sources] == ["x", "0.0 BatchNorm1d"]
    assert trace["1.bias"].gradient == pytest.approx(2 * (trace["1 Linear"].value[:, 0] - VALUE[:4]).mean(), abs=1e-5)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::ResourceWarning")
def test_the_live_plot_in_a_notebook():
    code = """
import lamella
from lamella import losses, nn, optim
X, y = [[0.0], [1.0]], [1, 3]
options = {"validation": (X, y), "callbacks": [lamella.LivePlot()]}
lamella.fit(nn.Linear(1, 1), X, y, loss=losses.MSE(), optimizer=optim.SGD(0.1), **options);"""
    notebook, messages = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)]), []

    class Client(nbclient.NotebookClient):
        def process_message(self, message, *args):
            messages.append(message["msg_type"])
            return super().process_message(message, *args)

    Client(notebook, timeout=100).execute()
    (output,) = notebook.cells[0].outputs
    assert "image/png" in output.data
    assert "update_display_data" in messages


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (slice(200), "each as predicted by networks that held it out"),
        (slice(150, 0, -1), "training rows, on which the model does better"),
        (slice(100, 300), "some may have been trained on"),
        (slice(200, 300), "On 100 test rows"),
    ],
)
@ignore_drift
def test_only_unseen_rows_are_called_test_rows(rows, words, tmp_path):
    model = regressor(n_members=5).fit(FRAME[:200], VALUE[:200])
    model.report(tmp_path / "a.html", FRAME[rows], VALUE[rows])
    text = (tmp_path / "a.html").read_text("utf-8")
    assert words in text
    assert ("test rows" in text.lower()) == ("test" in words)
    assert "It was trained on 200 rows, dated from 2024-01 to 2025-02." in text


def test_one_wild_row_makes_no_segment_weak(tmp_path):
    rows = np.random.default_rng(1).normal(size=(2000, 3))
    y = 2 * rows[:, 0] - rows[:, 1] + np.random.default_rng(2).normal(size=2000)
    regressor().fit(rows[:1000], y[:1000]).report(tmp_path / "a.html", rows[1000:], np.append(300, y[1001:]))
    assert "Weakest segments" not in (tmp_path / "a.html").read_text("utf-8")


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::ResourceWarning")
@pytest.mark.slow
def test_a_long_fit_shows_its_progress_in_a_notebook_and_a_short_one_does_not():
    start = "import lamella, time; X = [[i / 7] for i in range(50)]; y = range(50)"
    fit = "lamella.MLPRegressor(n_members=2, max_iter=6, callbacks=[lambda run: time.sleep({})]).fit(X, y);"
    cells = [
        start,
        "lamella.training.progress._PATIENCE = 1e9;" + fit.format(0),
        "lamella.training.progress._PATIENCE = 0.1;" + fit.format(0.1),
    ]
    cells[0] += "; import lamella.training.progress"
    shown = []

    class Client(nbclient.NotebookClient):
        def process_message(self, message, cell, index):
            shown.append((index, message["content"].get("data", {}).get("text/html", "")))
            return super().process_message(message, cell, index)

    Client(nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells))), timeout=100).execute()
    assert {index for index, html in shown if "<progress" in html} == {2}

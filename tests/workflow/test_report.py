"""The report as its reader meets it: in Chromium, on a laptop's screen and on paper."""

import re
import time
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import cytokit as ck
from cytokit.methods.gates import GateTree, Range, Rectangle
from tests.browser import PATIENCE, chromium, require
from tests.fcs_files import fcs_bytes
from tests.simulated import STAINS, draw

ODD_NAMES = ["</script><b>x", "=1+1"]
QUESTION = {"design": "~ condition", "contrast": ("condition", "treated", "control")}
#: Inside the margins of A4, in CSS pixels; and 6 pt.
PAPER, SMALLEST = 703, 8


def test_any_labelled_cells_get_a_report(simulated, tmp_path):
    cells = ck.pp.arcsinh(ck.pp.compensate(simulated[1], copy=True), copy=True)
    with pytest.raises(ck.InputError, match="groupby="):
        ck.workflow.report(cells, tmp_path / "a.html")
    question = {"design": "~ condition", "contrast": ("condition", "disease", "healthy")}
    page = ck.workflow.report(cells, tmp_path / "a.html", groupby="gate_layer2", **question).read_text(
        "utf-8"
    )
    assert re.search(r"Non-classical monocytes</b></a>: [\d.]+% to [\d.]+% of all cells", page)
    assert "from healthy to disease" in page and "flowCut" not in page
    (tmp_path / "a.html").write_text("mine")
    with pytest.raises(ck.InputError, match="overwrite"):
        ck.workflow.report(cells, tmp_path / "a.html", groupby="gate_layer2")


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """60 samples, 30 markers, 27 gates and 4 batches. Treatment doubles the NK cells."""
    folder, rng = tmp_path_factory.mktemp("large"), np.random.default_rng(0)
    markers = [*STAINS, *(f"CD{number}" for number in range(300, 320))]
    names = [*ODD_NAMES, *(f"donor {number}" for number in range(58))]
    sheet = pd.DataFrame({"file": [f"{number}.fcs" for number in range(60)], "sample": names})
    sheet["condition"], sheet["batch"] = np.resize(["treated", "control"], 60), np.arange(60) // 15
    for row in sheet.itertuples():
        truth, scatter, stains = draw(2000, rng)
        rows = rng.permutation(
            np.flatnonzero(rng.random(2000) < np.where((truth == 3) & (row.condition == "control"), 0.5, 1))
        )
        stains = np.c_[stains, rng.normal(0, 60, (2000, 20))] * (1 + 0.15 * row.batch)
        channels = ["FSC-A", "FSC-H", "SSC-A", *(f"FL{number}-A" for number in range(30))]
        values = np.c_[scatter, stains][rows].astype("<f4")
        (folder / row.file).write_bytes(fcs_bytes(values, channels, ["", "", "", *markers]))
    gates, parent = GateTree(), None
    for name in "Cells", "Singlets", "Live":
        parent = gates.add(name, Rectangle({"FSC-A": (1000, None), "SSC-A": (1000, None)}), parent)
    for name, marker in zip(
        [*ODD_NAMES, "B", "NK", "Mono", "DC"], ["CD4", "CD8", "CD19", "CD56", "CD14", "CD11c"], strict=True
    ):
        own = gates.add(name, Range(marker, 2, None), parent)
        for other in markers[10:13]:
            gates.add(f"{other}+", Range(other, 0.3, None), own)
    sheet["file"] = [folder / name for name in sheet["file"]]
    return lambda **options: ck.workflow.run(sheet, out=folder / "out", gates=gates, **QUESTION, **options)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    require()
    with chromium(tmp_path_factory.mktemp("browser")) as driver:
        listen = """
            window.faults = [];
            for (const kind of ["error", "unhandledrejection", "securitypolicyviolation"])
              addEventListener(kind, (event) => faults.push(String(event.message ?? event.reason ?? kind)));
        """
        driver.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": listen})
        yield driver


@pytest.fixture
def page(browser, tmp_path):
    """Open a report, and afterwards require that nothing went wrong or left the page."""

    def open_page(path):
        browser.execute_cdp_cmd(
            "Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)}
        )
        resize(browser, 1366, "screen")
        browser.get(path.as_uri())
        wait(lambda: browser.execute_script("return document.body.dataset.ready || faults.length"))
        return browser

    yield open_page
    assert browser.execute_script("return faults") == []
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0


def resize(browser, width, media):
    size = {"width": width, "height": 768, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    browser.execute_cdp_cmd("Emulation.setScrollbarsHidden", {"hidden": True})
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": media})


def wait(condition):
    end = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.05)


def click(browser, within, text):
    found = browser.find_elements("css selector", within)
    index = next(i for i, label in enumerate(texts(browser, within)) if label.startswith(text))
    browser.execute_script("arguments[0].click()", found[index])


def texts(browser, selector):
    return browser.execute_script(
        "return [...document.querySelectorAll(arguments[0])].map((it) => it.textContent)", selector
    )


def require_printable(browser):
    resize(browser, PAPER, "print")
    widest, smallest = browser.execute_script("""
        dispatchEvent(new Event("beforeprint"));
        const all = [...document.querySelectorAll("body *:not(svg *), svg text")];
        const shown = all.filter((it) => it.checkVisibility());
        const zoom = ({ a, b } = { a: 1, b: 0 }) => Math.hypot(a, b);
        const size = (it) => parseFloat(getComputedStyle(it).fontSize) * zoom(it.getScreenCTM?.());
        const right = (it) => it.getBoundingClientRect().right;
        return [Math.max(...shown.map(right)), Math.min(...shown.map(size))];""")
    assert widest <= PAPER + 1 and smallest >= SMALLEST


@pytest.mark.slow
def test_a_large_study_is_read_explored_saved_and_printed(large, page, tmp_path):
    run = large()
    browser = page(run.report)
    first = " ".join(texts(browser, "#findings")[0].split())
    row = run.abundance.query("population == 'NK' and labels == 'gate_layer4'").iloc[0]
    assert f"NK: {100 * row['mean_control']:.2g}% to {100 * row['mean_treated']:.2g}% of Live" in first
    assert "Singlets" not in first and "gate_layer" not in browser.execute_script(
        "return document.body.innerText"
    )
    assert texts(browser, "#featured svg text").index("control") < texts(browser, "#featured svg text").index(
        "treated"
    )
    assert (
        browser.execute_script("return document.querySelector('#findings').getBoundingClientRect().bottom")
        <= 768
    )

    for kind in "Clusters", "Cell types", "Gates":
        click(browser, "#kinds button", kind)
        browser.execute_script(
            "for (const button of document.querySelectorAll('#tree button')) button.click()"
        )
    click(browser, "#tree button", ODD_NAMES[0])
    assert texts(browser, "#chosen h3") == ODD_NAMES[:1] and not texts(
        browser, "b:only-child:is(#chosen h3 *)"
    )
    assert browser.execute_script("return document.querySelectorAll('#chosen circle').length") == 60

    click(browser, "[data-name=abundance] th", "effect")
    shown = browser.execute_script("""
        const rows = [...document.querySelectorAll("[data-name=abundance] tbody tr")];
        return rows.map((it) => +it.querySelector(".n").dataset.value);""")
    assert shown == sorted(shown) and set(shown) <= set(run.abundance["effect"]) and len(shown) == 12
    browser.find_element("css selector", "[data-name=quality] input").send_keys("=1+1")
    assert texts(browser, "[data-name=quality] td:first-child") == ["=1+1"]

    click(browser, "[data-name=abundance] button", "Save CSV")
    click(browser, "#featured button", "Save SVG")
    wait(lambda: (tmp_path / "abundance.csv").exists() and (tmp_path / "findings.svg").exists())
    pd.testing.assert_frame_equal(
        *(pd.read_csv(folder / "abundance.csv") for folder in (tmp_path, run.report.parent))
    )
    assert "NK" in [node.text for node in ElementTree.parse(tmp_path / "findings.svg").iterfind(".//{*}text")]
    assert run.report.stat().st_size < 5e6
    require_printable(browser)


@pytest.mark.slow
def test_names_that_are_typed_in_the_page_reach_the_next_run(large, page, tmp_path):
    first = large()
    browser = page(first.report)
    fields = browser.find_elements("css selector", "#names td input")
    for field in fields[:2]:
        field.send_keys("\ue009a\ue000=γδ, T")
    browser.execute_script("document.querySelectorAll('#names td button')[2].click()")
    click(browser, "#names button", "Save names.csv")
    wait((tmp_path / "names.csv").exists)
    names = large(names=tmp_path / "names.csv").names
    assert list(names["name"]) == ["=γδ, T", "=γδ, T", "drop", *first.names["name"][3:]]


@pytest.mark.slow
def test_a_real_study_reports_its_b_cells(shared, page, tmp_path):
    study = shared / "data/bodenmiller_bcrxl"
    question = {"design": "~ patient + condition", "contrast": ("condition", "BCRXL", "Ref")}
    run = ck.workflow.run(study / "samples.csv", panel=study / "panel.csv", out=tmp_path / "out", **question)
    browser = page(run.report)
    assert any(text.startswith("pS6 in B") for text in texts(browser, "#findings li"))
    click(browser, "#tree button", "B")
    assert "CD20" in texts(browser, "#chosen svg text") and "CL:0000236" in texts(browser, "#chosen p")[0]
    require_printable(browser)

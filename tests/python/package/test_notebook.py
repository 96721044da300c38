"""Cells that a real kernel runs, and their outputs in a headless Chromium."""

import importlib.util
from pathlib import Path

import nbclient
import nbformat
import pytest
import spmdrun
from selenium.webdriver.support.ui import WebDriverWait

ROOT = Path(__file__).resolve().parents[3]
MARKUP = """"></iframe></pre><img src=x onerror="document.title='broken'"> &amp;"""
PROGRAM = f"""\
mesh: 2  # {MARKUP}
inputs:
  x: {{shape: [4, 6], placement: sharded(1)}}
  w: {{shape: [6, 2], placement: sharded(0)}}
steps:
  - y: all_reduce(x @ w)
outputs: [y]
"""
CELLS = {
    "import": "import spmdrun\nranks = 3",
    "magic": "%%spmdrun --ranks $ranks\n" + PROGRAM,
    "its result": "print(_.verdict, _.outputs['y'].shape)",
    "check": "%%spmdrun check\n" + PROGRAM,
    "refused": "%%spmdrun\n" + PROGRAM.replace("all_reduce", "relu"),
    "function": f"spmdrun.run({PROGRAM!r}, ranks=4)",
    "no page": f"spmdrun.run({PROGRAM.replace('mesh: 2', 'mesh: 0')!r}, page=False)",
    "reserved option": "%%spmdrun --save=y.safetensors\n" + PROGRAM,
    "load_ext": "del get_ipython().magics_manager.magics['cell']['spmdrun']\n%load_ext spmdrun",
    "after load_ext": "%%spmdrun plan --hardware a100\n" + PROGRAM,
}


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notebook")
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in CELLS.values()])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(spmdrun.__file__).parents[1]))
        for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):
            patch.setenv(name, str(folder))
        nbclient.execute(notebook, cwd=str(folder), kernel_name="python3", allow_errors=True)
    return {name: cell.outputs for name, cell in zip(CELLS, notebook.cells, strict=True)}


@pytest.fixture(scope="module")
def browser():
    spec = importlib.util.spec_from_file_location("browser", ROOT / "tests/interpreter/report/html/browser.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    browser = module.Browser(spmdrun=None, width=1100)
    yield browser
    browser.close()


def show(browser, outputs):
    [output] = outputs
    page = browser.folder / "notebook.html"
    page.write_text(f'<!doctype html><meta charset="utf-8"><title>notebook</title>{output.data["text/html"]}', "utf-8")
    browser.driver.get(page.as_uri())


def enter_page(browser):
    browser.driver.switch_to.frame(browser.one("iframe"))
    WebDriverWait(browser.driver, 60).until(lambda _: browser.one("#verdict").text)


def test_the_magic_gives_a_result(outputs):
    assert outputs["import"] == outputs["load_ext"] == []
    assert "verified: 1 output within tolerance; mesh 3" in outputs["magic"][0].data["text/plain"]
    assert outputs["its result"][0].text == "verified (4, 2)\n"
    assert "does not take --save" in outputs["reserved option"][0].text


@pytest.mark.parametrize(
    "cell, verdict, facts",
    [
        ("magic", "✓ verified", "3 ranks"),
        ("function", "✓ verified", "4 ranks"),
        ("check", "checked", "2 ranks"),
        ("after load_ext", "checked", "predicted on"),
        ("refused", "✗ refused", "2 ranks"),
    ],
)
def test_a_result_shows_the_page(outputs, browser, cell, verdict, facts):
    show(browser, outputs[cell])
    assert browser.all("img") == []
    enter_page(browser)
    assert browser.one("#verdict").text == verdict
    assert facts in browser.one("#facts").text
    assert MARKUP in browser.texts("#source")[0]


def test_the_stepper_works_in_the_frame(outputs, browser):
    show(browser, outputs["magic"])
    enter_page(browser)
    # The driver's log lacks the errors of a frame in another process.
    browser.run("window.errors = []; addEventListener('error', (event) => errors.push(event.message))")
    browser.one("#next").click()
    assert browser.one("#position").text.startswith("2 / ")
    browser.press("c")
    assert "all_reduce" in browser.one("#heading").text
    assert browser.run("return errors") == []


def test_a_result_without_a_page_shows_its_text_as_text(outputs, browser):
    show(browser, outputs["no page"])
    assert MARKUP in browser.one("pre").text
    assert browser.all("img, iframe") == []

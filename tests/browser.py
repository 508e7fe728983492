"""Chromium, and a light page that runs the gate editor's own script against a widget in this process."""

import json
import os
import shutil
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from threading import Lock, Thread

import pytest

PATIENCE = 180
FLAGS = """headless disable-gpu disable-quic no-first-run disable-background-networking
    disable-component-update disable-sync disable-dev-shm-usage window-size=1500,1400"""
# As a notebook does, it passes on commands one at a time and in order.
PAGE = """<!doctype html><meta charset="utf-8"><link rel="stylesheet" href="page.css">
<body style="width: 1000px">
<script type="module">
import widget from "./page.js";
let state = await (await fetch("state")).json(), queue = Promise.resolve();
const listeners = {};
const model = {
  get: (name) => state[name],
  on: (event, listener) => (listeners[event] = listener),
  send: (command) => (queue = queue.then(async () => {
    const changes = await (await fetch("command", { method: "POST", body: JSON.stringify(command) })).json();
    Object.assign(state, changes);
    for (const name in changes) listeners[`change:${name}`]?.();
    listeners["msg:custom"]();
  }).catch((error) => (window.failure = error.stack))),
};
window.onerror = (text) => (window.failure = text);
widget.render({ model, el: document.body });
</script>"""


def require(*modules):
    lacking = [name for name in ("selenium", *modules) if not find_spec(name)]
    if lacking := lacking + [name for name in ("chromium", "chromedriver") if not shutil.which(name)]:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"The browser test needs {lacking}")


def chromium(folder):
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    as_root = ["no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    for flag in [*FLAGS.split(), *as_root, f"user-data-dir={folder}"]:
        options.add_argument(f"--{flag}")
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


@contextmanager
def served(widget):
    """Serve a widget on loopback, and give its address."""
    lock = Lock()

    def state():
        return {name: getattr(widget, name) for name in ("pictures", "view", "medians", "saved")}

    class Handler(BaseHTTPRequestHandler):
        def answer(self, text, kind):
            self.send_response(200)
            self.send_header("Content-Type", f"{kind}; charset=utf-8")
            self.end_headers()
            self.wfile.write(text.encode())

        def do_GET(self):
            files = {
                "/page.js": (widget._esm, "text/javascript"),
                "/page.css": (widget._css, "text/css"),
                "/state": (json.dumps(state(), allow_nan=False), "application/json"),
            }
            self.answer(*files.get(self.path, (PAGE, "text/html")))

        def do_POST(self):
            with lock:
                before = state()
                widget._receive(widget, json.loads(self.rfile.read(int(self.headers["Content-Length"]))), [])
                changes = {name: value for name, value in state().items() if value != before[name]}
            self.answer(json.dumps(changes, allow_nan=False), "application/json")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


class Page:
    """The widget, driven by mouse and keyboard. Points run from 0 to 1 across what its plot shows."""

    def __init__(self, browser):
        self.browser = browser

    def wait(self, condition):
        from selenium.webdriver.support.wait import WebDriverWait

        def check(_):
            assert not (failure := self.browser.execute_script("return window.failure")), failure
            return condition()

        return WebDriverWait(self.browser, PATIENCE, 0.03).until(check)

    def find(self, selector=""):
        return self.browser.find_element("css selector", f".ck-gates {selector}")

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((each) => each.textContent)"
        return self.browser.execute_script(script, f".ck-gates {selector}")

    def answered(self, action):
        """Act, and wait for Python's answer."""
        self.wait(lambda: not self.is_silent())
        before = self.find().get_attribute("data-revision")
        action()
        self.wait(lambda: self.find().get_attribute("data-revision") != before)

    def is_silent(self):
        return self.find(".notice").is_displayed()

    def actions(self):
        from selenium.webdriver import ActionChains

        return ActionChains(self.browser, duration=0)

    def button(self, label):
        return self.find().find_element("xpath", f".//button[.='{label}']")

    def press(self, label):
        self.answered(self.button(label).click)

    def keys(self, *keys):
        """Type wherever the focus is."""
        self.answered(lambda: self.browser.switch_to.active_element.send_keys(*keys))

    def choose(self, name, start):
        option = self.find(f"select[name={name}]").find_element("xpath", f"option[starts-with(., '{start}')]")
        if not option.is_selected():
            self.answered(option.click)

    def select(self, population):
        path = f".//td[1][.='{population}' or .='{population} *']"
        self.answered(self.find("tbody").find_element("xpath", path).click)

    def mouse(self, *points, how="click"):
        actions, paper = self.actions(), self.find(".paper")
        size = paper.size
        for number, (x, y) in enumerate(points):
            offset = round(size["width"] * (x - 0.5)), round(size["height"] * (0.5 - y))
            actions.move_to_element_with_offset(paper, *offset)
            getattr(actions, how if how != "drag" else "release" if number else "click_and_hold")()
        self.answered(actions.perform)

    def drag(self, start, end):
        self.mouse(start, end, how="drag")

    def draw(self, tool, name, *points):
        self.find("input[name=name]").send_keys(name)
        self.button(tool).click()
        self.mouse(*points, how="click" if tool in ("polygon", "quadrant") else "drag")
        assert self.texts(".message") == [""]

    def counts(self):
        names, counts = self.texts("td:nth-child(1)"), self.texts("td:nth-child(2)")
        return {name: int(count.replace(",", "")) for name, count in zip(names, counts, strict=True)}

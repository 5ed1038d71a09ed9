"""Opens a report in headless Chromium, and fails on any error or request."""

import shutil
from contextlib import contextmanager, nullcontext

# Two frames: the first runs what an action asked for, and the second follows its painting.
PAINTED = "() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"


def chromium_path():
    return shutil.which("chromium") or shutil.which("chromium-browser")


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium_path())
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def opened(browser, path, **options):
    faults = []
    # A new context doubles the cost of a page, so those without options share one.
    is_shared = browser.contexts and not options
    context = browser.contexts[0] if is_shared else browser.new_context(offline=True, **options)
    with context if options else nullcontext(), context.new_page() as page:
        page.set_viewport_size({"width": 1280, "height": 1000})
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda sent: sent.url == path.as_uri() or faults.append(sent.url))
        try:
            page.goto(path.as_uri())
            page.wait_for_selector("body[data-ready]", state="attached")
            yield Report(page)
        finally:
            assert not faults, faults


class Report:
    """What a reader does on the page. `run` is 0, or 1 for the second of two."""

    def __init__(self, page):
        self.page = page

    def view(self, name, run=0):
        return self.page.locator(f"[data-view={name}]").nth(run)

    def press(self, view, label, run=0):
        self.view(view, run).get_by_role("button", name=label, exact=True).first.click()

    def select(self, start, end, run=0):
        """Types a range in."""
        self.view("timeline", run).locator("input[type=number]").evaluate_all(
            """(fields, times) => {
                fields.forEach((field, i) => (field.value = times[i]));
                fields[1].dispatchEvent(new Event("change"));
            }""",
            [start, end],
        )

    def figures(self, run=0):
        """Of the selection; None is unknown."""
        return _values(self.view("timeline", run).locator(".range"))[0]

    def rows(self, tab, run=0):
        self.press("tables", tab, run)
        return _values(self.view("tables", run).locator("tbody tr"))

    def rows_of(self, view):
        return _values(self.view(view).locator("tbody tr"))

    def colours(self, view, shares, y):
        """Red, green and blue of a view's canvas, at shares of its width."""
        return (
            self.view(view)
            .locator("canvas")
            .evaluate(
                """(canvas, [shares, y]) => {
                const row = canvas.getContext("2d").getImageData(0, y, canvas.width, 1).data;
                const starts = shares.map((share) => 4 * Math.floor(share * canvas.width));
                return starts.map((start) => [...row.slice(start, start + 3)]);
            }""",
                [shares, y],
            )
        )

    def in_view(self):
        stage = self.page.locator(".stage").first
        return tuple(float(stage.get_attribute(f"data-{end}")) for end in ("from", "to"))

    def reference(self):
        return float(self.page.locator(".reference").first.get_attribute("data-time"))

    def point(self, time, row=".chart .u-over"):
        """Where a time is on the screen."""
        self.page.locator(".stage").first.scroll_into_view_if_needed()
        plot = self.page.locator(".chart .u-over").first.bounding_box()
        box = self.page.locator(row).first.bounding_box()
        start, end = self.in_view()
        return plot["x"] + plot["width"] * (time - start) / (end - start), box["y"] + 10

    def drag(self, start, end):
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=2)
        self.page.mouse.up()


def _values(locator):
    """For each element, its figures by name, and the text of its first cell as `name`."""
    return locator.evaluate_all(
        """(elements) => elements.map((element) => Object.fromEntries([
            ["name", element.querySelector("td")?.textContent],
            ...[...element.querySelectorAll("data")].map(
                ({ dataset, value }) => [dataset.name, value ? Number(value) : null]),
        ]))"""
    )

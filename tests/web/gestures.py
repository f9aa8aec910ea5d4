"""What a person does on the page, and what they then see."""

import io

import pandas as pd
from playwright.sync_api import expect


def button(page, label):
    return page.get_by_role("button", name=label)


def choose_file(page, label, filename, content):
    content = content.encode() if isinstance(content, str) else content
    file = {"name": filename, "mimeType": "text/csv", "buffer": content}
    button(page, label).locator("+ input").set_input_files(file)


def workbook(**sheets):
    with pd.ExcelWriter(book := io.BytesIO()) as writer:
        for name, frame in sheets.items():
            frame.to_excel(writer, sheet_name=name, index=False)
    return book.getvalue()


def cells(page, label):
    """The text of a table by row, with its heading first."""
    table = page.get_by_role("region", name=label, exact=True)
    table.wait_for()
    return table.evaluate(
        "table => [...table.querySelectorAll('tr')].map(r => [...r.cells].map(c => c.innerText))"
    )


def is_cut_off(page, label):
    table = page.get_by_role("region", name=label, exact=True)
    return table.evaluate("table => table.scrollWidth > table.clientWidth")


def drop_file(page, filename, text):
    button(page, "Choose a file").wait_for()
    transfer = page.evaluate_handle(
        """([name, text]) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([text], name));
            return transfer;
        }""",
        [filename, text],
    )
    page.get_by_text("Drop a file here").dispatch_event("drop", {"dataTransfer": transfer})


def train(page, preset="fast"):
    page.get_by_label("Preset").select_option(preset)
    button(page, "Train and forecast").click()


def drawn(page, label):
    """The traces of a chart by name, once it is on the screen."""
    chart = page.get_by_role("img", name=label)
    expect(chart.locator(".trace").first).to_be_attached()
    traces = chart.evaluate("chart => chart.data.map(({name, x, y}) => ({name, x, y}))")
    return {trace["name"]: trace for trace in traces}


def downloaded(page, action):
    with page.expect_download() as download:
        action()
    return pd.read_csv(io.BytesIO(download.value.path().read_bytes()))


def tab_to(page, control):
    control.wait_for()
    for _ in range(30):
        if control.evaluate("control => control === document.activeElement"):
            return page.keyboard
        page.keyboard.press("Tab")
    raise AssertionError(f"the Tab key does not reach {control}")

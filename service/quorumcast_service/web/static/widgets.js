// The parts that views are made of.

import { fill, h } from "./dom.js";
import { capitalised, whole } from "./format.js";
import { inPageWords } from "./wording.js";

const MOST_NOTICES = 20;
let serial = 0;

export function card(title, ...children) {
  return h("section", { class: "card stack" }, title && h("h2", {}, title), children);
}

export const muted = (...children) => h("p", { class: "muted" }, children);
export const badge = (text, kind = text) => h("span", { class: `badge ${kind}` }, text);

/** A message of the server's. An `option` that has no control on the page is set as code. */
function sentence(message) {
  const parts = capitalised(inPageWords(message)).split(/`([a-z_]+)`/);
  return parts.map((part, index) => (index % 2 ? h("code", {}, part) : part));
}

export function failure(error) {
  return h("p", { class: "note bad", role: "alert" }, sentence(error.message));
}

export function noticeList(notices, kind = "info") {
  const texts = notices.map(({ message, unique_id: id }) =>
    id == null || message.startsWith("series ") ? message : `series ${id}: ${message}`,
  );
  const items = [...new Set(texts)];
  // The last may be the server's count of those that it left out.
  const more = items.splice(MOST_NOTICES, items.length - MOST_NOTICES - 1).length;
  if (more) items.splice(MOST_NOTICES, 0, `and ${whole(more)} more`);
  const list = items.map((text) => h("li", {}, sentence(text)));
  return list.length > 0 && h("ul", { class: `note ${kind}`, "aria-label": "Notices" }, list);
}

/** A labelled control. `hint` is text, or an element whose text changes. */
export function field(label, control, hint) {
  control.id ||= `field-${++serial}`;
  const help = hint && h("small", { id: `${control.id}-hint` }, hint);
  if (help) control.setAttribute("aria-describedby", help.id);
  return h("div", { class: "field" }, h("label", { for: control.id }, label), control, help);
}

/** `choices` are [value, label] pairs. */
export function select(choices, chosen, attributes = {}) {
  const option = ([value, label]) =>
    h("option", { value, selected: String(value) === String(chosen) }, label);
  return h("select", attributes, choices.map(option));
}

export const checkbox = (label, input) => h("label", { class: "check" }, input, label);

export const plainChoices = (values) => values.map((value) => [value, value]);

export function numberInput(value, min, max) {
  return h("input", { type: "number", required: true, value, min, max });
}

export function form(attributes, onSubmit, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    onSubmit();
  };
  return h("form", { ...attributes, onsubmit }, children);
}

/** `columns` are {title, cell(row), numeric?, order?}. The keyboard can scroll a table that overflows. */
export function table(label, columns, rows) {
  const align = (column) => (column.numeric ? "numeric" : null);
  const head = columns.map((each) =>
    h("th", { scope: "col", class: align(each), "aria-sort": each.order }, each.title),
  );
  const line = (row) =>
    h(
      "tr",
      {},
      columns.map((c) => h("td", { class: align(c) }, c.cell(row))),
    );
  return h(
    "div",
    { class: "scroller", role: "region", "aria-label": label, tabindex: 0 },
    h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, rows.map(line))),
  );
}

/** `entries` are [label, value, remark]. */
export function tiles(entries) {
  const tile = ([label, value, remark]) =>
    h("div", {}, h("dt", {}, label), h("dd", {}, value, h("small", {}, remark)));
  return h("dl", { class: "tiles" }, entries.map(tile));
}

/** A place that shows the result of the latest `load`, or why that failed, until `clear`. */
export function slot() {
  const element = h("div", { class: "stack slot" });
  let latest = 0;
  async function load(produce) {
    const turn = ++latest;
    element.ariaBusy = "true";
    const nodes = await produce(() => turn === latest).catch(failure);
    if (turn !== latest) return;
    element.ariaBusy = null;
    fill(element, nodes);
  }
  function clear() {
    latest++;
    element.ariaBusy = null;
    fill(element);
  }
  return { element, load, clear };
}

/** A button whose `action` runs once at a time, and reports a failure in the slot `outcome`. */
export function actionButton(label, outcome, action, attributes = {}) {
  const button = h("button", { type: "button", ...attributes }, label);
  button.addEventListener("click", async (event) => {
    if (button.form && button.type === "submit") {
      event.preventDefault();
      if (!button.form.reportValidity()) return;
    }
    if (button.ariaDisabled) return;
    button.ariaDisabled = "true";
    await outcome.load(action);
    button.ariaDisabled = null;
  });
  return button;
}

/** `save` resolves to the notices that came with the file. They are shown in `outcome`. */
export function downloadButton(label, outcome, save, attributes) {
  async function action() {
    const notices = (await save()).filter((notice) => notice.code !== "columns_chosen");
    const said = h("p", { role: "status" }, "The file was saved, with these notices:");
    return notices.length > 0 && [said, noticeList(notices, "warn")];
  }
  return actionButton(label, outcome, action, attributes);
}

export function fileButton(label, onFile, attributes = {}) {
  const onchange = () => {
    if (picker.files.length) onFile(picker.files[0]);
    picker.value = ""; // The same file may be chosen again once it is corrected.
  };
  const picker = h("input", { type: "file", hidden: true, onchange });
  return [h("button", { ...attributes, onclick: () => picker.click() }, label), picker];
}

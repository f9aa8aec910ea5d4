// A long table that can be searched by name and sorted by any column, a page at a time.

import { fill, h } from "./dom.js";
import { whole } from "./format.js";
import { field, muted, table } from "./widgets.js";

const PAGE_SIZE = 25;
const byText = new Intl.Collator(undefined, { numeric: true }).compare;

/** The rows whose name holds every word of `search`, in any case. */
export function matching(rows, search, nameOf = String) {
  const words = search.toLowerCase().split(/\s+/);
  return rows.filter((row) => words.every((word) => nameOf(row).toLowerCase().includes(word)));
}

/** Rows without a value come last either way. */
function sorted(rows, { value, numeric }, descending) {
  const compare = numeric ? (a, b) => a - b : byText;
  const known = rows.filter((row) => value(row) != null);
  known.sort((a, b) => (descending ? -1 : 1) * compare(value(a), value(b)));
  return [...known, ...rows.filter((row) => value(row) == null)];
}

/**
 * `columns` are those of `table`, each with a `value(row)` to sort by. The first is searched.
 * `state` holds the search, the order and the page: pass the same object to come back to them.
 */
export function finder(label, columns, rows, state = {}) {
  const place = h("div", { class: "stack" });
  const change = (changes) => {
    Object.assign(state, { page: 0 }, changes);
    show();
  };

  function sortable(column, index) {
    const { title, numeric = false } = column;
    const isOn = state.by === title;
    const onclick = () => change({ by: title, descending: isOn ? !state.descending : numeric });
    const order = isOn && (state.descending ? "descending" : "ascending");
    return { ...column, order, title: h("button", { id: `sort-${index}`, onclick }, title) };
  }

  function pager(first, total) {
    const turn = (id, text, by, disabled) =>
      h("button", { id, disabled, onclick: () => change({ page: first / PAGE_SIZE + by }) }, text);
    const last = Math.min(first + PAGE_SIZE, total);
    return h(
      "nav",
      { class: "row", "aria-label": "Pages" },
      turn("previous", "Previous", -1, first === 0),
      turn("next", "Next", 1, last === total),
      muted(`${whole(first + 1)} to ${whole(last)} of ${whole(total)}`),
    );
  }

  function show() {
    const found = matching(rows, state.search ?? "", (row) => String(columns[0].value(row)));
    const by = columns.find(({ title }) => title === state.by);
    const listed = by ? sorted(found, by, state.descending) : found;
    const first = PAGE_SIZE * Math.min(state.page ?? 0, Math.ceil(found.length / PAGE_SIZE) - 1);
    const focused = place.querySelector(":focus")?.id;
    fill(
      place,
      found.length
        ? table(label, columns.map(sortable), listed.slice(first, first + PAGE_SIZE))
        : muted(`Nothing matches “${state.search}”.`),
      found.length > PAGE_SIZE && pager(first, found.length),
    );
    if (focused) document.getElementById(focused)?.focus();
  }

  show();
  const oninput = ({ target }) => change({ search: target.value });
  const search = h("input", { id: "search", type: "search", value: state.search, oninput });
  return h("div", { class: "stack finder" }, field("Search", search), place);
}

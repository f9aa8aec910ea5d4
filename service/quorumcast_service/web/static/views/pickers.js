// Choosing a model's version and series.

import { rowsOf } from "../columns.js";
import { fill, h } from "../dom.js";
import { matching } from "../finder.js";
import { field, form, select } from "../widgets.js";

const MOST_VERSIONS = 1000;
const MOST_SUGGESTED = 200;
const MOST_COMPARED = 50; // Their ids must fit in one address.

export async function versionPicker(api, model) {
  const { items } = await api.get(`${model.path}/versions`, { limit: MOST_VERSIONS });
  const choices = items.map(({ version, aliases }) => [
    version,
    aliases.includes("current") ? `${version} (current)` : version,
  ]);
  const onchange = ({ target }) => (location.hash = model.address({ version: target.value }));
  return (
    items.length > 1 &&
    field("Version", select(choices, model.version, { id: "version", onchange }))
  );
}

/** The series that a model opens on: the first whose values go on to the end. Null if it has one. */
export async function firstLiveSeries(api, path, version) {
  const { items: ids } = await api.get(`${path}/series`, { version, limit: MOST_COMPARED });
  if (ids.length < 2) return null;
  const { history } = await api.get(`${path}/history`, { version, unique_id: ids, last: 1 });
  const rows = rowsOf(history);
  const blanks = (row) => Object.values(row).filter((value) => value == null).length;
  const isBetter = (row, best) =>
    row.ds === best.ds ? blanks(row) < blanks(best) : row.ds > best.ds;
  return rows.reduce((best, row) => (isBetter(row, best) ? row : best)).unique_id;
}

/** A search box that leads on only at Enter, or when a suggestion is picked: never while typing. */
export function seriesPicker(api, model) {
  const shown = String(model.shown?.unique_id ?? "");
  const suggestions = h("datalist", { id: "series-names" });
  const attributes = {
    id: "series",
    list: suggestions.id,
    autocomplete: "off",
    placeholder: shown,
  };
  const input = h("input", { ...attributes, value: shown, spellcheck: "false" });
  let names;

  async function found() {
    names ??= api.all(`${model.path}/series`, { version: model.version });
    const all = [...model.totals, ...(await names)].map(String);
    return matching(all, input.value);
  }

  async function suggest() {
    const some = (await found()).slice(0, MOST_SUGGESTED);
    fill(
      suggestions,
      some.map((value) => h("option", { value })),
    );
  }

  /** The exact name, or the only one that matches. Anything else is searched for in the table. */
  async function go() {
    const [typed, matches] = [input.value, await found()];
    const series = matches.includes(typed) ? typed : matches.length === 1 ? matches[0] : null;
    const tab = ["series", "totals", "update"].includes(model.tab) ? { tab: null } : {};
    if (!typed) return;
    location.hash = model.address(
      series == null ? { tab: "series", search: typed } : { series, ...tab },
    );
  }

  const quietly = (action) => () => action().catch(() => (names = null));
  // A browser suggests only names that hold the text, so the box is emptied for a new search.
  const clear = () => (input.value = "");
  input.addEventListener("focus", quietly(suggest));
  input.addEventListener("focus", clear);
  input.addEventListener("blur", () => (input.value = shown));
  input.addEventListener("input", ({ inputType }) => {
    const isPicked = !inputType || inputType === "insertReplacementText";
    quietly(isPicked ? go : suggest)();
  });
  return form({}, quietly(go), field("Series", input), suggestions);
}

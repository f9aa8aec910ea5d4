// The options that settle how a file is read. Those that a message names come out beside it.

import { formOf } from "../api.js";
import { h } from "../dom.js";
import { field, plainChoices, select } from "../widgets.js";
import { LABELS } from "../wording.js";

const AUTOMATIC = "Automatic";
const menu = (usual, choices) => () => select([["", usual], ...Object.entries(choices)], "");
const text = (placeholder) => () => h("input", { placeholder });

/** By option: what makes its control, and a hint. */
const FILE_OPTIONS = {
  date_order: [
    menu(AUTOMATIC, { dmy: "Day, month, year", mdy: "Month, day, year", ymd: "Year, month, day" }),
  ],
  decimal: [menu(AUTOMATIC, { ".": "Point: 1,234.5", ",": "Comma: 1.234,5" })],
  delimiter: [
    menu(AUTOMATIC, { ",": "Comma", ";": "Semicolon", "\t": "Tab", "|": "Bar", " ": "Space" }),
  ],
  encoding: [
    menu(AUTOMATIC, {
      cp1252: "Western (cp1252)",
      cp1250: "Central European (cp1250)",
      cp1251: "Cyrillic (cp1251)",
      cp932: "Japanese (cp932)",
      gb18030: "Chinese (gb18030)",
      "utf-16": "UTF-16",
    }),
  ],
  sheet: [menu(AUTOMATIC, {})],
  header_row: [text(AUTOMATIC), "0 if there is none"],
  missing: [text(), "Separated by commas: Bad Input, -999"],
};
export const TRAINING_OPTIONS = {
  exclude: [text(), "Separated by semicolons: Budget; Other"],
  freq: [text(AUTOMATIC), "Such as 15min, h, D, B, W or MS"],
  resample: [menu("Never", { mean: "mean", sum: "sum", last: "last" })],
  absent: [menu(AUTOMATIC, { zero: "Is zero", missing: "Is missing" })],
  timezone: [text(), "Such as Europe/Berlin"],
  missing_codes: [menu("Are missing", { false: "Are real values" })],
};
const isWorkbook = (file) => /\.xls[xm]?$/i.test(file.name);

/** `onChange` is told which option changed. The choices are noted in `kept`, and restored from it. */
export function readingOptions(onChange, further = {}, kept = {}) {
  const offered = h("div", { class: "fields" });
  const rest = h("div", { class: "fields" });
  const entries = Object.entries({ ...FILE_OPTIONS, ...further }).map(([name, [make, hint]]) => {
    const control = make();
    control.addEventListener("change", () => {
      kept[name] = control.value;
      onChange(name);
    });
    return { name, control, element: field(LABELS[name], control, hint) };
  });
  const sheet = entries.find(({ name }) => name === "sheet");

  /** Show the options that `messages` name, and those in use. The others go back under the fold. */
  function offerFor(messages) {
    for (const { name, control, element } of entries) {
      const isNamed = messages.some((message) => message.includes(`\`${name}\``));
      const place = isNamed || control.value || name === "sheet" ? offered : rest;
      if (name === "sheet" && !(kept.sheets?.length > 1)) element.remove();
      else if (!place.contains(element) && !element.matches(":focus-within")) place.append(element);
    }
  }

  /** A workbook's sheets are chosen from a list. `current` is the one that was read unasked. */
  function listSheets(sheets, current) {
    if (!sheets.length || kept.sheets) return;
    kept.sheets = sheets;
    kept.sheet ||= current;
    restore();
  }

  function restore() {
    const choices = [["", "Choose one"], ...plainChoices(kept.sheets ?? [])];
    sheet.control.replaceChildren(...select(choices.slice(kept.sheet ? 1 : 0)).children);
    for (const { name, control } of entries) control.value = kept[name] ?? "";
    offerFor([]);
  }

  /** Forget what was chosen for the last file, and find the sheets of this one. */
  async function startOn(api, file) {
    const unread = () => null; // Such a file is refused where it is used.
    const seen = isWorkbook(file) && (await api.post("preview", formOf(file, {})).catch(unread));
    for (const name of Object.keys(kept)) delete kept[name];
    Object.assign(kept, { sheets: seen?.sheets, sheet: seen?.source?.sheet });
    restore();
  }

  function options() {
    const chosen = Object.fromEntries(entries.map(({ name }) => [name, kept[name] || null]));
    const excluded = chosen.exclude?.split(";").map((id) => id.trim());
    return excluded ? { ...chosen, exclude: excluded.filter(Boolean) } : chosen;
  }

  restore();
  const others = h("details", {}, h("summary", {}, "How the file is read"), rest);
  return { offered, others, listSheets, offerFor, startOn, options };
}

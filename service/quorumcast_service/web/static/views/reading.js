// The options that settle how a file is read. Those that a message names come out beside it.

import { fill, h } from "../dom.js";
import { field, plainChoices, select } from "../widgets.js";

const AUTOMATIC = "Automatic";
const choice = (...choices) => select([["", AUTOMATIC], ...choices], "");
const text = (placeholder = AUTOMATIC) => h("input", { placeholder });

const ENCODINGS = [
  ["", AUTOMATIC],
  ["cp1252", "Western (cp1252)"],
  ["cp1250", "Central European (cp1250)"],
  ["cp1251", "Cyrillic (cp1251)"],
  ["cp932", "Japanese (cp932)"],
  ["gb18030", "Chinese (gb18030)"],
  ["utf-16", "UTF-16"],
];
const FILE_OPTIONS = {
  date_order: [
    "Order in dates",
    () =>
      choice(["dmy", "Day, month, year"], ["mdy", "Month, day, year"], ["ymd", "Year, month, day"]),
  ],
  decimal: ["Decimal mark", () => choice([".", "Point: 1,234.5"], [",", "Comma: 1.234,5"])],
  delimiter: [
    "Delimiter",
    () => choice([",", "Comma"], [";", "Semicolon"], ["\t", "Tab"], ["|", "Bar"], [" ", "Space"]),
  ],
  encoding: ["Encoding", () => select(ENCODINGS, "")],
  sheet: ["Sheet", text],
  header_row: ["Line of the column names", text, "0 if there is none"],
  missing: ["Words for a missing value", () => text(""), "Separated by commas: Bad Input, -999"],
};
export const TIME_OPTIONS = {
  freq: ["Time step", text, "Such as 15min, h, D, B, W or MS"],
  resample: [
    "Combine rows within a step",
    () => select([["", "Never"], ...plainChoices(["mean", "sum", "last"])], ""),
  ],
  absent: ["A step without a row", () => choice(["zero", "Is zero"], ["missing", "Is missing"])],
  timezone: ["Time zone", () => text(""), "Such as Europe/Berlin"],
  missing_codes: [
    "Codes such as -9999",
    () =>
      select(
        [
          ["", "Are missing"],
          ["false", "Are real values"],
        ],
        "",
      ),
  ],
};
// After a change of these the file may have other columns.
const RESHAPING = ["delimiter", "encoding", "sheet", "header_row"];

/** The page's names for these options. */
export const OPTION_LABELS = Object.fromEntries(
  Object.entries({ ...FILE_OPTIONS, ...TIME_OPTIONS }).map(([name, [label]]) => [name, label]),
);

/** `onChange` is told whether the columns may have changed. The choices are noted in `kept`. */
export function readingOptions(onChange, further = {}, kept = {}) {
  const entries = Object.entries({ ...FILE_OPTIONS, ...further }).map(
    ([name, [label, make, hint]]) => {
      const control = make();
      control.value = kept[name] ?? "";
      control.addEventListener("change", () => {
        kept[name] = control.value;
        onChange(RESHAPING.includes(name));
      });
      return { name, control, element: field(label, control, hint) };
    },
  );
  const offered = h("div", { class: "fields" });
  const rest = h(
    "div",
    { class: "fields" },
    entries.map((entry) => entry.element),
  );

  fill(
    offered,
    entries.filter(({ name }) => kept[name]).map((entry) => entry.element),
  );

  function offerFor(messages) {
    for (const { name, element } of entries) {
      const isNamed = messages.some((message) => message.includes(`\`${name}\``));
      if (isNamed && rest.contains(element) && !element.matches(":focus-within")) {
        offered.append(element);
      }
    }
  }

  /** A workbook's sheets are chosen from a list, once they are known. */
  function listSheets(sheets, current) {
    const entry = entries.find(({ name }) => name === "sheet");
    if (sheets.length < 2 || entry.control.tagName === "SELECT") return;
    const choices = [...(current ? [] : [["", "Choose one"]]), ...plainChoices(sheets)];
    const list = select(choices, current, { id: entry.control.id, onchange: () => onChange(true) });
    entry.control.replaceWith(list);
    entry.control = list;
    offered.append(entry.element);
  }

  return {
    offered,
    listSheets,
    offerFor,
    others: h("details", {}, h("summary", {}, "How the file is read"), rest),
    options: () =>
      Object.fromEntries(entries.map(({ name, control }) => [name, control.value || null])),
  };
}

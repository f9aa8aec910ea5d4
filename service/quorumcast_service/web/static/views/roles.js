// The file's columns, each with a choice of its role.

import { fill, h } from "../dom.js";
import { badge, select } from "../widgets.js";
import { LABELS } from "../wording.js";

const ROLES = [
  ["", "Not used"],
  ["target", `${LABELS.target}: forecast this`],
  ...["time_col", "id_col", "inputs", "past_inputs", "static_inputs"].map(labelled),
  ["further_id", "Further part of the name"],
  labelled("controls"),
  ["further_target", "Further target"],
  labelled("experiment_col"),
];
const SINGLE = ["target", "time_col", "id_col", "experiment_col"];
// A table with its periods in columns gets these two columns from the server. Their roles are fixed.
const MADE_COLUMNS = { ds: ["The periods", "time_col"], y: ["The values", "target"] };

function labelled(role) {
  return [role, LABELS[role]];
}

/** The choices are noted in `kept`, and restored from it. */
export function roleChooser(onChange, kept) {
  const element = h("ul", { class: "columns", "aria-label": "Columns" });
  kept.roles ??= new Map(); // as shown: the person's choices, and what the server made of the rest
  const { roles } = kept;
  let taken = null;
  const having = (role) => [...roles.keys()].filter((name) => roles.get(name) === role);

  function setRoles(pairs) {
    roles.clear();
    pairs.forEach(([name, role]) => roles.set(name, role));
  }

  function choose(name, role) {
    // Arrow keys pass through roles on the way to another, so a role just taken is given back.
    if (taken?.by === name) taken.from.forEach((other) => roles.set(other, taken.role));
    taken = SINGLE.includes(role) ? { by: name, role, from: having(role) } : null;
    taken?.from.forEach((other) => roles.delete(other));
    // With no word from us, the server would find the time again.
    if (role === "time_col") kept.untimed = false;
    else if (!role && roles.get(name) === "time_col") kept.untimed = true;
    if (kept.untimed) having("time_col").forEach((other) => roles.delete(other));
    roles.set(name, role);
    kept.edited = true;
    onChange();
  }

  function item({ name, kind, cells }, index, isWide) {
    const [title, fixed] =
      isWide && Object.hasOwn(MADE_COLUMNS, name) ? MADE_COLUMNS[name] : [name];
    const onchange = ({ target }) => choose(name, target.value);
    const attributes = { id: `role-${index}`, "aria-label": `Role of ${title}`, onchange };
    return h(
      "li",
      { class: roles.get(name) ? "used" : null },
      h("span", { class: "name" }, h("strong", {}, title), " ", badge(kind, "plain")),
      h(
        "span",
        { class: "cells" },
        cells.map((cell) => h("span", {}, cell || "–")),
      ),
      select(ROLES, fixed ?? roles.get(name), { ...attributes, disabled: Boolean(fixed) }),
    );
  }

  function show({ columns, problem, source }) {
    if (columns.length) kept.names = columns.map(({ name }) => name);
    if (!problem) {
      const [, ...further] = [...having("target"), ...having("further_target")];
      setRoles(columns.map(({ name, role }) => [name, role]));
      further.forEach((name) => roles.set(name, "further_target"));
      const [, ...parts] = having("id_col");
      parts.forEach((name) => roles.set(name, "further_id"));
    }
    const focused = element.querySelector(":focus")?.id;
    const isWide = source?.layout === "wide";
    fill(
      element,
      columns.map((column, index) => item(column, index, isWide)),
    );
    if (focused) document.getElementById(focused)?.focus();
  }

  function options() {
    if (!kept.edited) return {};
    // A time in several columns, such as year and month, is found by the server alone.
    const one = (role) => (having(role).length === 1 ? having(role)[0] : null);
    const targets = [...having("target"), ...having("further_target")];
    const ids = [...roles.keys()].filter((name) => /^(id_col|further_id)$/.test(roles.get(name)));
    return {
      ...Object.fromEntries(SINGLE.map((role) => [role, one(role)])),
      target: targets.length ? targets : null,
      id_col: ids.length > 1 ? ids : ids[0],
      ...(kept.untimed && { time_col: "none" }),
      static_inputs: having("static_inputs"),
      inputs: having("inputs"),
      past_inputs: having("past_inputs"),
      controls: having("controls"),
    };
  }

  /**
   * The file is read anew, and has these `columns`. Each keeps the role of its name or, if the
   * columns were only `renamed`, of its place. With a chosen column gone, all roles are found anew.
   */
  function carryOver(columns, renamed) {
    if (!columns.length) return; // The file was refused, and its columns may yet come back.
    const names = columns.map(({ name }) => name);
    const byPlace = renamed && names.length === kept.names?.length;
    const successor = (name) => (byPlace ? names[kept.names.indexOf(name)] : name);
    const pairs = [...roles].map(([name, role]) => [successor(name), role]);
    const survive = pairs.every(([name, role]) => !role || names.includes(name));
    setRoles(survive ? pairs : []);
    if (!survive) kept.edited = kept.untimed = false;
    kept.names = names;
    taken = null;
  }

  return { element, show, options, carryOver };
}

// The file's columns, each with a choice of its role.

import { fill, h } from "../dom.js";
import { badge, select } from "../widgets.js";

const ROLES = [
  ["", "Not used"],
  ["target", "Target: forecast this"],
  ["time_col", "Time"],
  ["id_col", "Series name"],
  ["inputs", "Input, known ahead"],
  ["past_inputs", "Input, not known ahead"],
  ["static_inputs", "Describes the series"],
  ["further_id", "Further part of the name"],
  ["controls", "Control of a plant"],
  ["further_target", "Further target"],
  ["experiment_col", "Experiment of a plant"],
];
const SINGLE = ["target", "time_col", "id_col", "experiment_col"];
/** The page's names for the roles, without what follows a colon. */
export const ROLE_LABELS = Object.fromEntries(
  ROLES.map(([role, label]) => [role, label.split(":")[0]]),
);

export function roleChooser(onChange) {
  const element = h("ul", { class: "columns", "aria-label": "Columns" });
  let roles = new Map(); // as shown: the person's choices, and what the server made of the rest
  let edited = false;
  let untimed = false;
  let taken = null;
  const having = (role) => [...roles.keys()].filter((name) => roles.get(name) === role);

  function choose(name, role) {
    // Arrow keys pass through roles on the way to another, so a role just taken is given back.
    if (taken?.by === name) taken.from.forEach((other) => roles.set(other, taken.role));
    taken = SINGLE.includes(role) ? { by: name, role, from: having(role) } : null;
    taken?.from.forEach((other) => roles.delete(other));
    // With no word from us, the server would find the time again.
    if (role === "time_col") untimed = false;
    else if (!role && roles.get(name) === "time_col") untimed = true;
    if (untimed) having("time_col").forEach((other) => roles.delete(other));
    roles.set(name, role);
    edited = true;
    onChange();
  }

  function item({ name, kind, cells }, index) {
    const onchange = ({ target }) => choose(name, target.value);
    const attributes = { id: `role-${index}`, "aria-label": `Role of ${name}`, onchange };
    return h(
      "li",
      { class: roles.get(name) ? "used" : null },
      h("span", { class: "name" }, h("strong", {}, name), " ", badge(kind, "plain")),
      h(
        "span",
        { class: "cells" },
        cells.map((cell) => h("span", {}, cell || "–")),
      ),
      select(ROLES, roles.get(name), attributes),
    );
  }

  function show({ columns, problem }) {
    if (!problem) {
      const [, ...further] = [...having("target"), ...having("further_target")];
      roles = new Map(columns.map(({ name, role }) => [name, role]));
      further.forEach((name) => roles.set(name, "further_target"));
      const [, ...parts] = having("id_col");
      parts.forEach((name) => roles.set(name, "further_id"));
    }
    const focused = element.querySelector(":focus")?.id;
    fill(element, columns.map(item));
    if (focused) document.getElementById(focused)?.focus();
  }

  function options() {
    if (!edited) return {};
    // A time in several columns, such as year and month, is found by the server alone.
    const one = (role) => (having(role).length === 1 ? having(role)[0] : null);
    const targets = [...having("target"), ...having("further_target")];
    const ids = [...roles.keys()].filter((name) => /^(id_col|further_id)$/.test(roles.get(name)));
    return {
      ...Object.fromEntries(SINGLE.map((role) => [role, one(role)])),
      target: targets.length ? targets : null,
      id_col: ids.length > 1 ? ids : ids[0],
      ...(untimed && { time_col: "none" }),
      static_inputs: having("static_inputs"),
      inputs: having("inputs"),
      past_inputs: having("past_inputs"),
      controls: having("controls"),
    };
  }

  function reset() {
    roles = new Map();
    edited = untimed = false;
    taken = null;
  }

  return { element, show, options, reset };
}

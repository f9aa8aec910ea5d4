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
  ["controls", "Control of a plant"],
  ["further_target", "Further target"],
  ["experiment_col", "Experiment of a plant"],
];
const SINGLE = ["target", "time_col", "id_col", "experiment_col"];

export function roleChooser(onChange) {
  const element = h("ul", { class: "columns", "aria-label": "Columns" });
  let roles = new Map(); // as shown: the person's choices, and what the server made of the rest
  let edited = false;
  let taken = null;
  const having = (role) => [...roles.keys()].filter((name) => roles.get(name) === role);

  function choose(name, role) {
    // Arrow keys pass through roles on the way to another, so a role just taken is given back.
    if (taken?.by === name) taken.from.forEach((other) => roles.set(other, taken.role));
    taken = SINGLE.includes(role) ? { by: name, role, from: having(role) } : null;
    taken?.from.forEach((other) => roles.delete(other));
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
    return {
      ...Object.fromEntries(SINGLE.map((role) => [role, one(role)])),
      target: targets.length ? targets : null,
      inputs: having("inputs"),
      past_inputs: having("past_inputs"),
      controls: having("controls"),
    };
  }

  function reset() {
    roles = new Map();
    edited = false;
    taken = null;
  }

  return { element, show, options, reset };
}

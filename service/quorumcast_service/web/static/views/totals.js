// The choice of totals to forecast beside the series: one of all, and one for each of their traits.

import { fill, h } from "../dom.js";
import { checkbox } from "../widgets.js";
import { LABELS } from "../wording.js";

/** The columns that group series. A name in one column groups nothing. */
function traitsOf(columns) {
  const having = (role) => columns.filter((each) => each.role === role).map(({ name }) => name);
  const parts = having("id_col");
  return [...(parts.length > 1 ? parts : []), ...having("static_inputs")];
}

/** The ticked levels are noted in `kept`, as JSON, and restored from it. */
export function totalsChooser(kept) {
  const element = h("fieldset", { class: "stack", hidden: true });
  const ticked = (kept.ticked ??= new Set());
  let levels = [];

  function box(level) {
    const key = JSON.stringify(level);
    const onchange = ({ target }) => (target.checked ? ticked.add(key) : ticked.delete(key));
    const input = h("input", { type: "checkbox", checked: ticked.has(key), onchange });
    return checkbox(level.length ? `By ${level}` : "Of all series", input);
  }

  function show({ n_series: total, columns }) {
    const isPlant = columns.some(({ role }) => role === "controls");
    const targets = columns.filter(({ role }) => role === "target").length;
    const canAdd = total > 1 && targets === 1 && !isPlant;
    levels = canAdd ? [[], ...traitsOf(columns).map((name) => [name])] : [];
    element.hidden = !canAdd;
    fill(
      element,
      h("legend", {}, LABELS.hierarchy),
      h("div", { class: "row" }, levels.map(box)),
      h("small", {}, "For more groups, give a column the role “Describes the series”"),
    );
  }

  function hierarchy() {
    const chosen = levels.filter((level) => ticked.has(JSON.stringify(level)));
    return chosen.length ? chosen : null;
  }

  return { element, show, hierarchy };
}

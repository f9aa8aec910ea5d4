// The newest changes to a model's rows, each of which can be taken back.

import { h } from "../dom.js";
import { capitalised, count, moment } from "../format.js";
import { actionButton, badge, muted, table } from "../widgets.js";

const MOST_CHANGES = 30;

/** The times that a change or a forecast is about. */
export function spanOf({ start, end }) {
  if (start == null) return "";
  return start === end ? String(start) : `${start} to ${end}`;
}

function described({ kind, series, added, corrected, removed, new_series: created }) {
  const among = count(series, "series", "series");
  if (kind === "retire") return `${among} retired`;
  if (kind === "remove") return `${count(removed, "row")} removed from ${among}`;
  const parts = [
    `${count(added, "row")} added`,
    corrected > 0 && `${count(corrected, "row")} corrected`,
  ];
  return `${parts.filter(Boolean).join(", ")} in ${among}${created.length ? ", some new" : ""}`;
}

export function undoButton(api, { path }, { id }, outcome, onChanged, label = "Undo") {
  async function undo() {
    await api.post(`${path}/changes/${id}/undo`);
    onChanged();
    return h("p", { class: "note good", role: "status" }, `Change ${id} was undone.`);
  }
  return actionButton(label, outcome, undo, { "aria-label": `${label}: change ${id}` });
}

/** `outcome` is the slot that tells how an undo went. */
export async function changeList(api, model, outcome, onChanged) {
  const { items } = await api.get(`${model.path}/changes`, { limit: MOST_CHANGES });
  if (!items.length) return muted("No rows have been appended or removed.");
  const standing = (change) => {
    if (change.undoable) return undoButton(api, model, change, outcome, onChanged);
    return change.undone ? badge("undone", "cancelled") : "Final";
  };
  const final = items.find((change) => !change.undoable && !change.undone);
  const columns = [
    { title: "Change", cell: (change) => change.id },
    { title: "Undo", cell: standing },
    { title: "What", cell: (change) => capitalised(described(change)) },
    { title: "Times", cell: spanOf },
    { title: "When", cell: (change) => moment(change.created_at) },
    { title: "Version", numeric: true, cell: (change) => change.version },
  ];
  return [
    table("Changes", columns, items),
    final && muted(`Change ${final.id} is final: ${final.final_because}.`),
  ];
}

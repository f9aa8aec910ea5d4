// Appending a file: first what it would add, correct and create, then the change itself.

import { formOf } from "../api.js";
import { h } from "../dom.js";
import { count, whole } from "../format.js";
import { actionButton, card, failure, fileButton, muted } from "../widgets.js";
import { noticeList, slot, tiles } from "../widgets.js";
import { LABELS } from "../wording.js";
import { spanOf, undoButton } from "./changes.js";
import { readingOptions } from "./reading.js";

const MOST_IDS = 20;
// These only repeat the counts above them.
const COUNTED = ["series_added", "rows_corrected"];

const needsConfirming = ({ message }) => message.includes("`allow_gap`");

function newIds({ new_series: ids }) {
  const more = ids.length > MOST_IDS ? `, and ${whole(ids.length - MOST_IDS)} more` : "";
  return ids.length > 0 && h("p", {}, `New series: ${ids.slice(0, MOST_IDS).join(", ")}${more}.`);
}

function effects(reply) {
  return [
    tiles([
      ["Rows to add", whole(reply.added), spanOf(reply)],
      ["Rows to correct", whole(reply.corrected), "get other values"],
      ["Series to create", whole(reply.new_series.length), "under a new name"],
    ]),
    newIds(reply),
    noticeList(
      reply.notices.filter((notice) => !COUNTED.includes(notice.code)),
      "warn",
    ),
  ];
}

export function appendCard(api, model, onChanged) {
  const outcome = slot();
  let chosen = null; // the file that is being looked at, until it is appended
  const reading = readingOptions(() => chosen && outcome.load(() => check(chosen)));

  function send(file, fields) {
    const options = { ...reading.options(), version: model.version, ...fields };
    return api.post(`${model.path}/observations`, formOf(file, options));
  }

  const confirmButton = (file) =>
    actionButton(LABELS.allow_gap, outcome, () => check(file, { allow_gap: true }));

  async function check(file, confirmed = {}) {
    try {
      const reply = await send(file, { ...confirmed, dry_run: true });
      reading.offerFor([]);
      const changes = reply.added + reply.corrected > 0;
      const go = () => append(file, confirmed);
      const buttons = [
        changes && actionButton("Append these rows", outcome, go, { class: "primary" }),
        reply.notices.some(needsConfirming) && confirmButton(file),
      ];
      const said = changes ? "Nothing is stored yet." : "It holds no row that is new or differs.";
      return [
        h("p", { role: "status" }, `${file.name} was read. ${said}`),
        effects(reply),
        h("p", { class: "row" }, buttons),
      ];
    } catch (error) {
      reading.offerFor([error.message]);
      return [failure(error), needsConfirming(error) && h("p", {}, confirmButton(file))];
    }
  }

  async function append(file, confirmed) {
    const reply = await send(file, confirmed);
    const told = `${count(reply.added, "row")} added and ${count(reply.corrected, "row")} corrected`;
    const id = reply.change_id;
    chosen = null;
    onChanged();
    return [
      h("p", { class: "note good", role: "status" }, `${file.name}: ${told}.`),
      id != null && h("p", {}, undoButton(api, model, { id }, outcome, onChanged, "Undo this")),
    ];
  }

  const choose = (file) =>
    outcome.load(async () => {
      chosen = file;
      await reading.startOn(api, file);
      return check(file);
    });

  return card(
    "Append new rows",
    muted(
      "A file with the columns used in training. You see what it would change before anything is ",
      "stored. A row for a stored time corrects it, and a new name adds a series.",
    ),
    h("p", {}, fileButton("Choose a file to append", choose, { class: "primary" })),
    outcome.element,
    reading.offered,
    reading.others,
  );
}

// Keeping a model up to date: appending a file, the errors since training, and retraining.

import { formOf } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { jobAddress } from "../routes.js";
import { actionButton, card, failure, field, fileButton, muted } from "../widgets.js";
import { noticeList, select, slot } from "../widgets.js";
import { readingOptions } from "./reading.js";
import { scoreTiles } from "./scores.js";

const PROMOTIONS = [
  ["if_better", "If it does better on the newest rows"],
  ["always", "Always"],
];

function appendCard(api, { path, version }, onAppended) {
  const outcome = slot();
  let refused = null; // the file that a change of the reading options tries again
  const reading = readingOptions(() => refused && outcome.load(() => append(refused)));

  async function append(file, confirmed = {}) {
    const options = { ...reading.options(), version, ...confirmed };
    try {
      const reply = await api.post(`${path}/observations`, formOf(file, options));
      const told = `${count(reply.added, "row")} added and ${count(reply.corrected, "row")} corrected`;
      refused = null;
      onAppended();
      return [
        h("p", { class: "note good", role: "status" }, `${file.name}: ${told}.`),
        noticeList(reply.notices, "warn"),
      ];
    } catch (error) {
      refused = file;
      reading.offerFor([error.message]);
      const anyway = actionButton("Append despite the gap", outcome, () =>
        append(file, { allow_gap: true }),
      );
      return [failure(error), error.message.includes("allow_gap") && h("p", {}, anyway)];
    }
  }

  const choose = (file) => outcome.load(() => append(file));
  return card(
    "Append new rows",
    muted(
      "A file with the columns used in training. Forecasts start from its end at once, with no ",
      "retraining. A row for a stored time corrects it, and a new name adds a series.",
    ),
    h("p", {}, fileButton("Choose a file to append", choose, { class: "primary" })),
    outcome.element,
    reading.offered,
    reading.others,
  );
}

async function liveScores(api, { path, version }) {
  const live = await api.get(`${path}/accuracy`, { version });
  if (!live.n_scored) return muted("No rows have been appended since this version was trained.");
  return [
    muted(`Forecasts against ${count(live.n_scored, "appended row")}, over all series.`),
    scoreTiles(live.metrics),
    noticeList(live.notices, "warn"),
  ];
}

function retrainCard(api, { path, version, aliases }) {
  const [promote, outcome] = [select(PROMOTIONS), slot()];
  async function retrain() {
    const asked = { version: aliases.includes("current") ? null : version, promote: promote.value };
    const job = await api.post(`${path}/retrain`, asked);
    location.hash = jobAddress(job.id, { then: "model" });
  }
  return card(
    "Retrain",
    muted("Trains a new version on all stored rows, with the same options. This one stays."),
    h(
      "div",
      { class: "row" },
      field("Make it current", promote),
      actionButton("Retrain", outcome, retrain),
    ),
    outcome.element,
  );
}

export function updatingTab(api, model) {
  const live = slot();
  const score = () => live.load(() => liveScores(api, model));
  const onAppended = () => Promise.all([score(), model.refreshSummary()]);
  score();
  return [
    appendCard(api, model, onAppended),
    card("Since training", live.element),
    retrainCard(api, model),
  ];
}

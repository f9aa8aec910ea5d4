// Keeping a model up to date: its rows, its changes, its past forecasts and its next version.

import { h } from "../dom.js";
import { count } from "../format.js";
import { jobAddress } from "../routes.js";
import { actionButton, card, checkbox, field, muted, noticeList, select, slot } from "../widgets.js";
import { LABELS } from "../wording.js";
import { appendCard } from "./appending.js";
import { changeList } from "./changes.js";
import { publishedList } from "./published.js";
import { scoreTiles } from "./scores.js";

const PROMOTIONS = [
  ["if_better", "If it does better on the newest rows"],
  ["always", "Always"],
];

/** For a version that is not the current one. */
function promotionCard(api, model) {
  const outcome = slot();
  async function promote() {
    const reply = await api.put(`${model.path}/aliases/current`, { version: model.version });
    model.aliases = reply.aliases;
    offer.remove();
    await model.refreshSummary();
    const said = `Version ${model.version} is now the current one.`;
    return [h("p", { class: "note good", role: "status" }, said), noticeList(reply.notices, "warn")];
  }
  const offer = h(
    "div",
    { class: "stack" },
    muted(
      `Version ${model.version} is not the one that serves forecasts. Rows appended here reach the `,
      "current version only if both were trained from the same upload.",
    ),
    h("p", {}, actionButton("Make this version current", outcome, promote)),
  );
  return card("Current version", offer, outcome.element);
}

async function liveScores(api, { path, version, aliases }) {
  // Without a version, the published forecasts of all versions are scored.
  const live = await api.get(`${path}/accuracy`, aliases.includes("current") ? {} : { version });
  if (!live.n_scored) return muted("No rows have been appended since this version was trained.");
  const [rows, published] = [live.n_scored, count(live.n_published, "published forecast")];
  return [
    muted(
      live.n_published
        ? `${published} against ${count(rows, "row")} that followed, over all series.`
        : `Forecasts against ${count(rows, "appended row")}, over all series.`,
    ),
    scoreTiles(live.metrics),
    noticeList(live.notices, "warn"),
  ];
}

function retrainCard(api, model) {
  const [promote, outcome] = [select(PROMOTIONS), slot()];
  const pretrained = h("input", { type: "checkbox", checked: Boolean(model.options.pretrained) });
  async function retrain() {
    const { path, version, aliases } = model;
    const asked = { version: aliases.includes("current") ? null : version, promote: promote.value };
    const job = await api.post(`${path}/retrain`, { ...asked, pretrained: pretrained.checked });
    location.hash = jobAddress(job.id, { then: "model" });
  }
  return card(
    "Retrain",
    muted("Trains a new version on all stored rows, with the same options. This one stays."),
    h(
      "div",
      { class: "row" },
      field("Make it current", promote),
      checkbox(LABELS.pretrained, pretrained),
      actionButton("Retrain", outcome, retrain),
    ),
    outcome.element,
  );
}

export function updatingTab(api, model) {
  const [changes, undoing, live, published] = [slot(), slot(), slot(), slot()];
  function show() {
    changes.load(() => changeList(api, model, undoing, onChanged));
    live.load(() => liveScores(api, model));
    published.load(() => publishedList(api, model));
  }
  function onChanged() {
    show();
    // The view may have been left meanwhile, and the cards above tell of any other failure.
    model.refreshSummary().catch(() => null);
  }
  show();
  return [
    !model.aliases.includes("current") && promotionCard(api, model),
    appendCard(api, model, onChanged),
    card("Changes", undoing.element, changes.element),
    card("Live accuracy", live.element),
    card("Published forecasts", published.element),
    retrainCard(api, model),
  ];
}

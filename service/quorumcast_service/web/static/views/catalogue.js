// Every series of a model in one table, with its error, bias, drift and anomalies.

import { fill, h } from "../dom.js";
import { finder } from "../finder.js";
import { count, whole } from "../format.js";
import { memoryOf } from "../memory.js";
import { actionButton, badge, card, field, muted, noticeList, select, slot } from "../widgets.js";
import { backtestCard, backtestScores, scope } from "./backtest.js";
import { SCORE_COLUMNS, scoreTiles, WORST_FIRST, worstFirst } from "./scores.js";

// Searching a series for anomalies costs about twenty forecasts, so a large model waits to be asked.
const MOST_SEARCHED_UNASKED = 300;

function columnsOf(model, { live, anomalies }) {
  const drift = new Map(live.notices.map((notice) => [notice.unique_id, notice.message]));
  const totals = new Set(model.totals);
  const link = (id) => h("a", { href: model.address({ series: id, tab: null }) }, id);
  const flagged = ({ unique_id: id }) =>
    anomalies && !totals.has(id) ? (anomalies.get(id)?.length ?? 0) : null;
  return [
    { title: "Series", value: (row) => row.unique_id, cell: (row) => link(row.unique_id) },
    ...SCORE_COLUMNS,
    {
      title: "Drift",
      numeric: true,
      value: (row) => Number(drift.has(row.unique_id)),
      cell: ({ unique_id: id }) =>
        drift.has(id) ? h("span", { title: drift.get(id) }, badge("drifted", "failed")) : "–",
    },
    { title: "Anomalies", numeric: true, value: flagged, cell: (row) => whole(flagged(row)) },
  ];
}

/** The series that were scored, the worst first, and then the others. */
function seriesOf({ totals }, { live }, scores) {
  const scored = scores ? worstFirst(scores.by_series) : [];
  const seen = new Set(scored.map((row) => row.unique_id));
  const others = [...totals, ...live.by_series.unique_id].filter((id) => !seen.has(id));
  return [...scored, ...others.map((id) => ({ unique_id: id }))];
}

function scoresFrom(source, { live, backtest }) {
  if (source === "live") {
    const about = `Errors on ${count(live.n_scored, "row")} appended since training`;
    return [muted(`${about}. ${WORST_FIRST}`), scoreTiles(live.metrics)];
  }
  if (!backtest) return muted("For the errors of each series, run a backtest or append new rows.");
  return [
    muted(`Errors in the ${scope(backtest)}. ${WORST_FIRST}`),
    scoreTiles(backtest.metrics),
    noticeList(backtest.notices.filter((notice) => notice.code === "true_future_inputs")),
  ];
}

export function catalogueTab(api, model) {
  const { path, version } = model;
  const state = memoryOf("catalogue", model.name);
  const known = {}; // live, backtest and anomalies, as each arrives
  const [content, outcome] = [slot(), slot()];
  const [place, choices] = [h("div", { class: "stack" }), h("div", { class: "row" })];

  async function findAnomalies() {
    const { anomalies } = await api.get(`${path}/anomalies`, { version });
    known.anomalies = Map.groupBy(anomalies.unique_id, (id) => id);
    show();
  }
  const find = actionButton("Find anomalies", outcome, findAnomalies);

  function sourcePicker(source) {
    const onchange = ({ target }) => {
      state.source = target.value;
      show();
    };
    const sources = [
      ["live", "Appended rows"],
      ["backtest", "The backtest"],
    ];
    return field("Errors from", select(sources, source, { id: "source", onchange }));
  }

  function show() {
    if (!known.live) return;
    const hasBoth = known.live.n_scored > 0 && Boolean(known.backtest);
    const source = (hasBoth && state.source) || (known.live.n_scored ? "live" : "backtest");
    const focused = document.activeElement.id;
    const rows = seriesOf(model, known, known[source]);
    fill(choices, !known.anomalies && find, hasBoth && sourcePicker(source));
    fill(place, scoresFrom(source, known), finder("Series", columnsOf(model, known), rows, state));
    document.getElementById(focused)?.focus({ preventScroll: true });
  }

  async function onBacktest(_, job) {
    known.backtest = await backtestScores(api, job);
    show();
  }

  content.load(async () => {
    known.live = await api.get(`${path}/accuracy`, { version });
    show();
    if (model.n_series <= MOST_SEARCHED_UNASKED) find.click();
    return place;
  });
  const heading = h("div", { class: "row apart top" }, h("h2", {}, "Where it is wrong"), choices);
  return [
    card(null, heading, outcome.element, content.element),
    backtestCard(api, model, onBacktest),
  ];
}

// The tables under a fan chart.

import { levelsOf } from "../charts/forecasts.js";
import { lengthOf, rowsOf, upTo } from "../columns.js";
import { h } from "../dom.js";
import { count, distinguishing, precise } from "../format.js";
import { muted, table } from "../widgets.js";
import { effectsOf } from "./effects.js";

const MOST_ROWS = 500;

function folded(title, label, columns, rows) {
  const cut = rows.length > MOST_ROWS && muted(`Only the first ${MOST_ROWS} rows are shown.`);
  const shown = table(label, columns, rows.slice(0, MOST_ROWS));
  return h("details", {}, h("summary", {}, title), shown, cut);
}

export function forecastNumbers(rows, target) {
  const levels = levelsOf(rows);
  const [low, high] = [rows[`lo-${levels[0]}`], rows[`hi-${levels[0]}`]];
  const text = precise(high.map((value, row) => value - low[row]).find(Boolean));
  const interval = (level) => ({
    title: `${level}% interval`,
    numeric: true,
    cell: (row) => `${text(rows[`lo-${level}`][row])} to ${text(rows[`hi-${level}`][row])}`,
  });
  const plain = ([title, name]) => ({ title, numeric: true, cell: (row) => text(rows[name][row]) });
  const columns = [
    { title: rows.ds ? "Time" : "Step", cell: (row) => (rows.ds ?? rows.step)[row] },
    { title: "Forecast", numeric: true, cell: (row) => h("strong", {}, text(rows.yhat[row])) },
    ...(rows.mean ? [plain(["Mean, which adds up", "mean"])] : []),
    ...levels.map(interval),
    ...(rows.baseline ? [["Baseline", "baseline"], ...effectsOf(rows)].map(plain) : []),
  ];
  return folded("The numbers", `Forecast of ${target}`, columns, upTo(lengthOf(rows)));
}

/** The anomalies of all stored rows, the newest first. */
export function anomalyNumbers(anomalies, target) {
  if (!anomalies?.y.length) return null;
  const text = distinguishing([...anomalies.y, ...anomalies.expected]);
  const columns = [
    { title: "Time", cell: (row) => row.ds },
    { title: "Observed", numeric: true, cell: (row) => text(row.y) },
    { title: "Expected", numeric: true, cell: (row) => text(row.expected) },
  ];
  const title = `${count(anomalies.y.length, "row")} far from what was expected`;
  return folded(title, `Anomalies of ${target}`, columns, rowsOf(anomalies).reverse());
}

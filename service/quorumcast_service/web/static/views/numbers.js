// The tables under a fan chart.

import { levelsOf } from "../charts/forecasts.js";
import { lengthOf, rowsOf, upTo } from "../columns.js";
import { h } from "../dom.js";
import { count, distinguishing, precise } from "../format.js";
import { muted, table } from "../widgets.js";
import { effectsOf } from "./effects.js";

const MOST_ROWS = 500;

function cutShort(label, columns, rows) {
  const cut = rows.length > MOST_ROWS && muted(`Only the first ${MOST_ROWS} rows are shown.`);
  return [table(label, columns, rows.slice(0, MOST_ROWS)), cut];
}

const folded = (title, content) => h("details", {}, h("summary", {}, title), content);

/** Columns of a forecast table, with as many decimals as its narrowest interval deserves. */
function columnsOf(rows, heading, names) {
  const levels = levelsOf(rows);
  const [low, high] = [rows[`lo-${levels[0]}`], rows[`hi-${levels[0]}`]];
  const text = precise(high.map((value, row) => value - low[row]).find(Boolean));
  const numeric = (title, cell) => ({ title, numeric: true, cell });
  const bounds = (level, row) =>
    `${text(rows[`lo-${level}`][row])} to ${text(rows[`hi-${level}`][row])}`;
  return {
    leading: [
      { title: heading, cell: (row) => names[row] },
      numeric("Forecast", (row) => h("strong", {}, text(rows.yhat[row]))),
    ],
    intervals: levels.map((level) => numeric(`${level}% interval`, (row) => bounds(level, row))),
    plain: ([title, name]) => numeric(title, (row) => text(rows[name][row])),
  };
}

/** The forecast with its intervals. The first column has the `heading` and each row's name. */
export function forecastTable(label, rows, heading, names) {
  const { leading, intervals, plain } = columnsOf(rows, heading, names);
  const mean = rows.mean ? [plain(["Mean, which adds up", "mean"])] : [];
  return cutShort(label, [...leading, ...mean, ...intervals], upTo(lengthOf(rows)));
}

/** The effects have a table of their own: beside the intervals they would not fit on the page. */
export function forecastNumbers(rows, target) {
  const times = rows.ds ? ["Time", rows.ds] : ["Step", rows.step];
  const numbers = folded("The numbers", forecastTable(`Forecast of ${target}`, rows, ...times));
  if (!rows.baseline) return numbers;
  const { leading, plain } = columnsOf(rows, ...times);
  const parts = [["Baseline", "baseline"], ...effectsOf(rows)].map(plain);
  const effects = cutShort(`Parts of ${target}`, [...leading, ...parts], upTo(lengthOf(rows)));
  return [numbers, folded("The baseline and the effects", effects)];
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
  return folded(title, cutShort(`Anomalies of ${target}`, columns, rowsOf(anomalies).reverse()));
}

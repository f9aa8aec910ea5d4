// The metrics of backtests and of live accuracy, as tiles and as columns of a table of series.

import { rowsOf } from "../columns.js";
import { percent, share, signedShare, twoPlaces } from "../format.js";
import { tiles } from "../widgets.js";

/** The error as a multiple of naive's. Null where naive has none. */
function ratio({ mase, naive_mase: naive }) {
  return mase != null && naive > 0 ? mase / naive : null;
}

function againstNaive(metrics) {
  const times = ratio(metrics);
  if (times == null) return "–";
  return `${percent(Math.abs(1 - times))} ${times <= 1 ? "less" : "more"}`;
}

export function scoreTiles(metrics) {
  const levels = Object.keys(metrics).flatMap((name) => name.match(/^coverage-(.*)/)?.[1] ?? []);
  const coverage = (level) => [
    `In the ${level}% interval`,
    percent(metrics[`coverage-${level}`]),
    `${level}% is ideal`,
  ];
  const side = metrics.bias > 0 ? "forecasts were high" : metrics.bias < 0 && "forecasts were low";
  return tiles([
    ["Error against naive", againstNaive(metrics), "than a plain repeat"],
    ["Error (WAPE)", share(metrics.wape), `naive has ${share(metrics.naive_wape)}`],
    ["Bias", signedShare(metrics.bias), side],
    ["Error (MASE)", twoPlaces(metrics.mase), `naive has ${twoPlaces(metrics.naive_mase)}`],
    ...levels.map(coverage),
  ]);
}

const metric = (title, name, text) => ({
  title,
  numeric: true,
  value: (row) => row[name],
  cell: (row) => text(row[name]),
});

export const SCORE_COLUMNS = [
  metric("WAPE", "wape", share),
  metric("MASE", "mase", twoPlaces),
  { title: "Against naive", numeric: true, value: ratio, cell: againstNaive },
  metric("Bias", "bias", signedShare),
];

export const WORST_FIRST =
  "The worst series come first, by WAPE: the size of the errors as a share of the actual values.";

/**
 * The rows of a table of series' scores, in that order. The server's order is by MASE, which
 * forgives an erratic series, since it scales each error by the series' own jumps.
 */
export function worstFirst(bySeries) {
  return rowsOf(bySeries).sort((a, b) => (b.wape ?? -1) - (a.wape ?? -1));
}

// Bars of sums: over periods, and over the groups of a total.

import { valueName } from "../format.js";
import { chart, faded, literal, toneOf } from "./chart.js";
import { levelsOf } from "./forecasts.js";

const BY_NAME = { type: "category", nticks: 8, autotickangles: [0, -90] };

/** A bar for each sum, with a whisker for its narrowest interval. */
export function sumsChart(names, rows, target) {
  const [level] = levelsOf(rows);
  const reach = (bound) => rows[bound].map((value, row) => Math.abs(value - rows.yhat[row]));
  const whiskers = {
    array: reach(`hi-${level}`),
    arrayminus: reach(`lo-${level}`),
    thickness: 1.5,
  };
  const plan = (colours) => ({
    traces: [
      {
        type: "bar",
        name: `Forecast, with its ${level}% interval`,
        x: names,
        y: rows.yhat,
        marker: { color: faded(colours.accent, 0.6) },
        error_y: { ...whiskers, color: colours.ink },
      },
    ],
    showlegend: true,
    bargap: 0.5,
    x: BY_NAME,
    y: { title: valueName(target) },
  });
  return chart(`Sums of ${target}`, plan);
}

/** `groups` are {name, values}, with a value for each of `periods`. They stack up to their total. */
export function stackedChart(periods, groups, target) {
  const plan = (colours) => ({
    traces: groups.map(({ name, values }, index) => ({
      type: "bar",
      name: literal(name),
      x: periods,
      y: values,
      marker: { color: toneOf(colours, index) },
    })),
    barmode: "relative",
    bargap: periods.length > 2 ? 0.25 : 0.7,
    showlegend: true,
    x: BY_NAME,
    y: { title: valueName(target) },
  });
  return chart(`Groups of ${target}, stacked`, plan, "tall");
}

// Observations, and forecasts with their intervals.

import { distinct, lengthOf, upTo, where } from "../columns.js";
import { valueName } from "../format.js";
import { band, chart, faded, line, literal, rule, wholeTicks } from "./chart.js";

const FEW_POINTS = 40;
const SHADE = 0.17;
const DOTTED = { width: 1.5, dash: "dot" };

/** The levels of a forecast table's intervals, the narrowest first. */
export function levelsOf(table) {
  return Object.keys(table).flatMap((name) => (name.startsWith("lo-") ? [name.slice(3)] : []));
}

const modeFor = (x) => (x.length <= FEW_POINTS ? "lines+markers" : "lines");

function observed(x, y, colours) {
  // A value between two gaps has no line to show it.
  const size = y.map((_, i) => (x.length <= FEW_POINTS || (y[i - 1] ?? y[i + 1]) == null ? 5 : 0));
  const marker = { size, opacity: 1, line: { width: 0 } };
  const dots = size.includes(5) ? { mode: "lines+markers", marker } : {};
  return line("Observed", x, y, colours.ink, { width: 1.5, ...dots });
}

/** `root` is the [time, value] that the fan opens from, if any. */
function fan(x, rows, colours, { root, showlegend = true }) {
  const rooted = (cells, part) => (root ? [root[part], ...cells] : cells);
  const intervals = levelsOf(rows).flatMap((level, index, { length }) => {
    const name = `${level}% interval`;
    const [low, high] = [rows[`lo-${level}`], rows[`hi-${level}`]];
    const shade = faded(colours.accent, SHADE * (length - index));
    const group = { legendgroup: level, showlegend };
    const area = band(name, rooted(x, 0), rooted(low, 1), rooted(high, 1), shade, group);
    const bounds = line(name, x, low, shade, {
      ...group,
      showlegend: false,
      width: 0,
      customdata: high,
      hovertemplate: "%{y} to %{customdata:,.7~r}",
    });
    const lone = { x: [...x, ...x], y: [...low, ...high], line: { color: shade, width: 12 } };
    return [root || x.length > 1 ? area : { ...area, ...lone }, bounds];
  });
  const look = { width: 2.5, legendgroup: "median", showlegend, legendrank: 2 };
  const stem = root && line("", [root[0], x[0]], [root[1], rows.yhat[0]], colours.accent, look);
  return [
    ...intervals,
    ...(stem ? [{ ...stem, showlegend: false, hoverinfo: "skip" }] : []),
    line("Forecast", x, rows.yhat, colours.accent, {
      ...look,
      mode: modeFor(x),
      marker: { size: 5 },
    }),
  ];
}

export function timeAxis(times, title) {
  if (typeof times[0] === "string") return { type: "date" };
  const ticks = Number.isInteger(times[0]) ? wholeTicks(times.at(-1) - times[0]) : {};
  return { title, exponentformat: "none", hoverformat: "~f", ...ticks };
}

export function historyChart(history, target) {
  const x = history.ds ?? upTo(lengthOf(history), 1);
  return chart(
    `The values of ${target}, as they were read`,
    (colours) => ({
      traces: [observed(x, history[target], colours)],
      x: timeAxis(x),
      y: { title: valueName(target) },
    }),
    "low",
  );
}

/** Marks on the points of `values`, a Map by time, that `labels` names. */
function marks(name, values, labels, marker) {
  const x = [...labels.keys()].filter((time) => values.get(time) != null);
  const [y, text] = [values, labels].map((each) => x.map((time) => each.get(time)));
  const trace = { name, x, y, mode: "markers", marker, cliponaxis: false };
  return x.length ? [{ ...trace, text: text.map(literal), hovertemplate: "%{text}" }] : [];
}

const paired = (keys = [], values) => new Map(keys.map((key, row) => [key, values[row]]));

/** Without times, anomalies count rows from 0, and the chart from the `lastRow`. */
export function fanChart(history, rows, target, { holidays, anomalies, lastRow }) {
  const past = history.ds ?? upTo(lengthOf(history), 1 - lengthOf(history));
  const ahead = rows.ds ?? rows.step;
  const last = history[target].at(-1);
  const root = last == null ? null : [past.at(-1), last];
  const values = paired([...past, ...ahead], [...history[target], ...rows.yhat]);
  const flagged = paired(
    anomalies?.ds.map((time) => (history.ds ? time : time - lastRow)),
    anomalies?.expected.map((value) => `${Number(value.toPrecision(5))} was expected`),
  );
  const ring = { size: 13, symbol: "circle-open", line: { width: 2 } };
  const diamond = { size: 9, symbol: "diamond" };
  return chart(
    `Fan chart of ${target}`,
    (colours) => ({
      traces: [
        ...fan(ahead, rows, colours, { root }),
        { ...observed(past, history[target], colours), legendrank: 1 },
        ...(rows.baseline ? [line("Baseline", ahead, rows.baseline, colours.warm, DOTTED)] : []),
        ...marks("Holiday", values, paired(holidays?.ds, holidays?.name), {
          ...diamond,
          color: colours.green,
        }),
        ...marks("Anomaly", values, flagged, { ...ring, color: colours.red }),
      ],
      x: timeAxis([past[0], ahead.at(-1)], history.ds ? null : "Steps from the last row"),
      y: { title: valueName(target) },
      shapes: [rule("x", past.at(-1), colours.muted)],
    }),
    "tall",
  );
}

export function backtestChart(rows, target) {
  const cutoffs = distinct(rows.cutoff);
  const outcomes = new Map(rows.ds.map((time, row) => [time, rows.y[row]]));
  const times = [...outcomes.keys()];
  return chart("Past forecasts beside what followed", (colours) => ({
    traces: [
      ...cutoffs.flatMap((cutoff, index) => {
        const own = where(rows, "cutoff", cutoff);
        const showlegend = index === 0;
        const look = { ...DOTTED, legendgroup: "naive", showlegend };
        return [
          ...fan(own.ds, own, colours, { showlegend }),
          line("Naive", own.ds, own.naive, colours.muted, look),
        ];
      }),
      { ...observed(times, [...outcomes.values()], colours), legendrank: 1 },
    ],
    x: timeAxis(times),
    y: { title: valueName(target) },
  }));
}

export function errorByStepChart({ step, mase, naive_mase: naive }) {
  const mode = modeFor(step);
  return chart("Backtest error by step", (colours) => ({
    traces: [
      line("This model", step, mase, colours.accent, { mode }),
      line("Naive", step, naive, colours.muted, { mode, dash: "dot" }),
    ],
    x: { title: "Steps ahead", ...wholeTicks(step.length) },
    y: { title: "Error (MASE)", rangemode: "tozero" },
  }));
}

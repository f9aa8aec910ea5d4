// Whether a model is fit to control its plant: its trial, its errors and its step responses.

import { chart, faded, figure, line, literal, rule } from "../charts/chart.js";
import { upTo } from "../columns.js";
import { h } from "../dom.js";
import { capitalised, count, distinguishing, number, percent } from "../format.js";
import { badge, card, downloadButton, muted, noticeList, slot, table } from "../widgets.js";

const DASHES = ["dot", "solid", "dash"];
const COLOUR_OF_CASE = { model: "accent", gain: "warm", dead: "green", sensor: "ink" };

const verdict = (good) => (good ? badge("yes", "succeeded") : badge("no", "failed"));

function stepResponse(points, { from, to }, pair) {
  const plan = (colours) => ({
    traces: points.map(({ name, responses }, index) => {
      const y = responses[pair].step_response;
      const colour = [colours.green, colours.accent, colours.warm][index];
      return line(capitalised(name), upTo(y.length, 1), y, colour, { dash: DASHES[index] });
    }),
    x: { title: "Steps ahead" },
    y: { title: `Change in ${to}`, rangemode: "tozero" },
  });
  const gains = points.map(({ name, responses }) => `${name} ${number(responses[pair].gain)}`);
  const deadTime = points[1].responses[pair].dead_time;
  const agreement = Math.min(...points.map(({ responses }) => responses[pair].sign_agreement));
  return figure(
    `Step response: ${from} → ${to}`,
    chart(`Step response of ${to} to ${from}`, plan),
    `For each unit of a step in ${from}. Gain by operating point: ${gains.join(", ")}. `,
    `Dead time: ${count(deadTime, "row", "rows")}. `,
    agreement < 1
      ? `At least ${percent(agreement)} of the committee agrees on its sign.`
      : "All members agree on its sign.",
  );
}

function freeRun({ by_target: byTarget, rmse }) {
  const plan = (colours) => ({
    traces: Object.entries(byTarget).map(([name, errors], index) => {
      const colour = [colours.accent, colours.warm, colours.green, colours.ink][index % 4];
      const dash = ["solid", "dash", "dot", "dashdot"][Math.floor(index / 4)];
      return line(literal(name), upTo(errors.length, 1), errors, colour, { dash });
    }),
    showlegend: true,
    x: { title: "Steps ahead" },
    y: {
      title: "Share of a standard deviation",
      tickformat: "~%",
      hoverformat: ".1%",
      rangemode: "tozero",
    },
  });
  const sizes = Object.entries(rmse).map(([name, size]) => `${name} ${number(size)}`);
  return figure(
    "Free-run error",
    chart("Free-run error by step", plan),
    `On held-out data, with the model fed its own forecasts. RMSE: ${sizes.join(", ")}.`,
  );
}

function operatingPoints(points) {
  const value = (name) => {
    const text = distinguishing(points.map((point) => point.values[name]));
    return { title: name, numeric: true, cell: (point) => text(point.values[name]) };
  };
  const columns = [
    { title: "Operating point", cell: (point) => capitalised(point.name) },
    ...Object.keys(points[0].values).map(value),
    { title: "Largest pole", numeric: true, cell: (point) => number(point.largest_pole) },
    { title: "Settles unaided", cell: ({ stable }) => badge(stable ? "yes" : "no", "plain") },
  ];
  return table("Operating points", columns, points);
}

/** One column in every case. The cases of a kind are drawn alike, and the model's own on top. */
function trajectories({ cases, stride, setpoint, load_step: loadStep }, column) {
  const plan = (colours) => {
    const seen = {};
    const traces = cases.map(({ name, trajectory }) => {
      const [kind] = name.split(" ");
      const order = (seen[kind] = (seen[kind] ?? -1) + 1);
      const x = trajectory[column].map((_, index) => 1 + index * stride);
      if (kind === "member") {
        const look = { width: 1, legendgroup: kind, showlegend: !order, hoverinfo: "skip" };
        return line("Members", x, trajectory[column], faded(colours.muted, 0.5), look);
      }
      const colour = colours[COLOUR_OF_CASE[kind]];
      const look = { width: kind === "model" ? 2.5 : 1.5, dash: order ? "dash" : "solid" };
      return line(capitalised(name), x, trajectory[column], colour, look);
    });
    const aim = Object.hasOwn(setpoint, column) ? [rule("y", setpoint[column], colours.ink)] : [];
    return {
      traces: traces.toReversed(),
      shapes: [rule("x", loadStep, colours.muted), ...aim],
      x: { title: "Step" },
      y: { title: column },
    };
  };
  return figure(
    `Trial: ${column}`,
    chart(`Trial of ${column}`, plan),
    `The setpoint steps at the start, and an unmeasured load at step ${loadStep}. `,
    "In the cases of a sensor, that fails just after the start and there is no load.",
  );
}

function trialCard({ cases, margins }) {
  const ofTarget = (name) => [
    {
      title: `Overshoot of ${name}`,
      numeric: true,
      cell: ({ targets }) =>
        targets[name].overshoot === null ? "–" : percent(targets[name].overshoot),
    },
    {
      title: `Settling time of ${name}`,
      numeric: true,
      cell: ({ targets }) => String(targets[name].settling_time ?? "–"),
    },
  ];
  const ofControl = (name) => ({
    title: `Travel of ${name}`,
    numeric: true,
    cell: ({ travel }) => number(travel[name]),
  });
  const columns = [
    { title: "Case", cell: ({ name }) => capitalised(name) },
    { title: "Settles", cell: ({ settles }) => verdict(settles) },
    ...Object.keys(cases[0].targets).flatMap(ofTarget),
    ...Object.keys(cases[0].travel).map(ofControl),
  ];
  const [low, high] = margins.gain.map((factor) => Number(factor.toPrecision(2)));
  const stability =
    low === high
      ? "The loop is not stable."
      : `The loop is stable from ${low < 0.01 ? 0 : low} to ${high} times the model's gain, with a ` +
        `phase margin of ${Math.round(margins.phase)}°.`;
  return card(
    "Trial in closed loop",
    muted(stability),
    table("Cases of the trial", columns, cases),
  );
}

/** The controller that the trial ran: its options to copy, and its C file. */
function controllerCard({ history_rows: rows, ...options }, api, model) {
  const given = Object.entries(options).filter(([, value]) => value !== null);
  const outcome = slot();
  const save = () =>
    api.download(`${model.name}-${model.version}.c`, `${model.path}/export`, {
      format: "c",
      version: model.version,
      unique_id: model.shown.unique_id,
    });
  return card(
    "Default tuning",
    muted(
      "These are the options that control, trial and export take by default. " +
        `Send ${rows} rows of history, or each reply's state with the rows since.`,
    ),
    h("p", {}, h("code", { id: "default-tuning" }, spacedJson(Object.fromEntries(given)))),
    h("p", { class: "row" }, downloadButton("Download the controller as C", outcome, save)),
    outcome.element,
  );
}

/** JSON on one line, with spaces at which it can wrap. */
const spacedJson = (value) => JSON.stringify(value, null, 1).replaceAll(/\n */g, " ");

export function plantTab(readiness, api, model) {
  const { ready, warnings, operating_points: points, free_run_error: error, trial } = readiness;
  const summary = card(
    ready ? "Ready for control" : "Not ready for control",
    ready && muted("None of the checks found a reason for doubt."),
    noticeList(warnings, "warn"),
    points && operatingPoints(points),
  );
  if (!points) return summary;
  const runs = Object.keys(trial?.cases[0].trajectory ?? {}).map((name) =>
    trajectories(trial, name),
  );
  const responses = points[0].responses.map((response, pair) =>
    stepResponse(points, response, pair),
  );
  const figures = h("div", { class: "halves" }, runs, responses, freeRun(error));
  if (!trial) return [summary, figures];
  return [summary, trialCard(trial), controllerCard(trial.tuning, api, model), figures];
}

// Whether a model is fit to control its plant, and how it answers a step in each driver.

import { chart, figure, line } from "../charts/chart.js";
import { upTo } from "../columns.js";
import { h } from "../dom.js";
import { capitalised, number, percent } from "../format.js";
import { badge, card, muted, noticeList, table } from "../widgets.js";

const DASHES = ["dot", "solid", "dash"];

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
  const agreement = Math.min(...points.map(({ responses }) => responses[pair].sign_agreement));
  return figure(
    `Step response: ${from} → ${to}`,
    chart(`Step response of ${to} to ${from}`, plan),
    `For each unit of a step in ${from}. Gain by operating point: ${gains.join(", ")}. `,
    agreement < 1
      ? `At least ${percent(agreement)} of the committee agrees on its sign.`
      : "All members agree on its sign.",
  );
}

function freeRun({ relative }) {
  const plan = (colours) => ({
    traces: [line("Error", upTo(relative.length, 1), relative, colours.accent)],
    x: { title: "Steps ahead" },
    y: {
      title: "Share of a standard deviation",
      tickformat: "~%",
      hoverformat: ".1%",
      rangemode: "tozero",
    },
  });
  const caption = "On held-out data, with the model fed its own forecasts.";
  return figure("Free-run error", chart("Free-run error by step", plan), caption);
}

function operatingPoints(points) {
  const value = (name) => ({
    title: name,
    numeric: true,
    cell: (point) => number(point.values[name]),
  });
  const columns = [
    { title: "Operating point", cell: (point) => capitalised(point.name) },
    ...Object.keys(points[0].values).map(value),
    { title: "Largest pole", numeric: true, cell: (point) => number(point.largest_pole) },
    {
      title: "Settles",
      cell: ({ stable }) => (stable ? badge("yes", "succeeded") : badge("no", "failed")),
    },
  ];
  return table("Operating points", columns, points);
}

export function plantTab({ ready, warnings, operating_points: points, free_run_error: error }) {
  const verdict = card(
    ready ? "Ready for control" : "Not ready for control",
    ready && muted("None of the checks found a reason for doubt."),
    noticeList(warnings, "warn"),
    points && operatingPoints(points),
  );
  if (!points) return verdict;
  const responses = points[0].responses.map((response, pair) =>
    stepResponse(points, response, pair),
  );
  return [verdict, h("div", { class: "halves" }, responses, freeRun(error))];
}

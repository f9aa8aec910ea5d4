// Why a forecast is what it is: the effects in it, and which inputs matter.

import { chart, literal, toneOf } from "../charts/chart.js";
import { timeAxis } from "../charts/forecasts.js";
import { h } from "../dom.js";
import { capitalised, number, percent } from "../format.js";
import { card, muted, table } from "../widgets.js";

/** The [title, column] of each effect that is not zero throughout. */
export function effectsOf(rows) {
  const title = (name) =>
    capitalised(name.replace(/^effect-/, "").replace(/^season-(.*)/, "season of $1"));
  return Object.keys(rows)
    .filter((name) => name.startsWith("effect-") && rows[name].some(Boolean))
    .map((name) => [title(name), name]);
}

export function effectsFigure(rows, target) {
  if (!rows.baseline) return null;
  const effects = effectsOf(rows);
  if (!effects.length) return muted("No input, season or holiday moves this forecast.");
  const x = rows.ds ?? rows.step;
  const bars = ([title, name], index, colours) => {
    const marker = { color: toneOf(colours, index) };
    return { type: "bar", name: literal(title), x, y: rows[name], marker };
  };
  const plan = (colours) => ({
    traces: effects.map((effect, index) => bars(effect, index, colours)),
    barmode: "relative",
    showlegend: true,
    x: timeAxis(x, rows.ds ? null : "Steps ahead"),
    y: { title: "Effect", hoverformat: "+,.4~r" },
  });
  return h(
    "figure",
    { class: "stack" },
    h("h3", {}, "Why it is this number"),
    chart(`Effects on ${target}`, plan),
    h(
      "figcaption",
      { class: "muted" },
      "The baseline plus these effects is the forecast. An input's effect is against its usual value.",
    ),
  );
}

const INPUT_COLUMNS = [
  { title: "Input", cell: (input) => input.name },
  {
    title: "Error that knowing it removes",
    cell: ({ worth }) => [
      h("progress", { value: Math.max(worth, 0), max: 1, "aria-hidden": "true" }),
      percent(worth == null ? null : Math.max(worth, 0)),
    ],
  },
  {
    title: "Usual value",
    numeric: true,
    cell: ({ usual }) => (typeof usual === "string" ? usual : number(usual)),
  },
];

export function inputsCard({ inputs }) {
  if (!inputs) return null;
  const about = muted("Measured on this series' newest rows, held out.");
  return card("Which inputs matter", about, table("Inputs", INPUT_COLUMNS, inputs));
}

// The pictures that explain a committee. Each takes the figures of one stage's decision.

import { distinct, upTo } from "../columns.js";
import { spaced } from "../format.js";
import { band, chart, faded, line, literal, rule, wholeTicks } from "./chart.js";

/** A logarithmic axis for values that span more than a factor of ten. */
function scaleFor(values) {
  const positive = values.filter((value) => value > 0);
  const decades = Math.log10(Math.max(...positive) / Math.min(...positive));
  if (!(decades > 1)) return {};
  const ticks =
    decades < 3 ? { dtick: "D2", minorloglabels: "complete" } : { dtick: Math.ceil(decades / 6) };
  return { type: "log", exponentformat: "e", ...ticks };
}

export function componentsChart({ variance_shares: shares, kept }) {
  const bars = (name, indices, color) => ({
    type: "bar",
    name,
    x: indices.map((index) => index + 1),
    y: indices.map((index) => shares[index]),
    marker: { color },
  });
  const dropped = upTo(shares.length).filter((index) => !kept.includes(index));
  return chart("Variance of each principal component", (colours) => ({
    traces: [
      bars("Kept", kept, colours.accent),
      bars("Dropped", dropped, faded(colours.muted, 0.5)),
    ],
    barmode: "overlay",
    showlegend: true,
    x: { title: "Principal component", ...wholeTicks(shares.length) },
    y: { title: "Share of the variance", tickformat: ".0%", hoverformat: ".2%" },
  }));
}

/** The stages of training follow each other along one axis of epochs. */
export function learningChart({ stages }) {
  const starts = [0];
  for (const stage of stages) starts.push(starts.at(-1) + stage.training_error.length);
  const joined = (cells) => stages.flatMap((stage, i) => [...cells(stage, starts[i]), null]);
  const x = joined((stage, start) => upTo(stage.training_error.length, start));
  const training = joined((stage) => stage.training_error);
  const estimate = joined((stage) => stage.estimate);
  const stops = {
    name: "Stop point",
    x: stages.map((stage, index) => starts[index] + stage.best_epoch),
    y: stages.map((stage) => stage.estimate[stage.best_epoch]),
    text: stages.map((stage) => literal(stage.name)),
    mode: "markers",
  };
  return chart("Learning curves with the stop point", (colours) => ({
    traces: [
      line("Training", x, training, colours.accent),
      line("New data", x, estimate, colours.warm),
      {
        ...stops,
        marker: { size: 10, symbol: "circle-open", color: colours.ink, line: { width: 2 } },
      },
    ],
    x: { title: "Epoch", ...wholeTicks(starts.at(-1)) },
    y: { title: "Squared error", ...scaleFor([...training, ...estimate]) },
    shapes: starts.slice(1, -1).map((start) => rule("x", start - 0.5, colours.muted)),
  }));
}

export function horizonChart({ error, margin, horizon }) {
  const steps = upTo(error.length, 1);
  const edge = (sign) => error.map((value, step) => Math.max(value + sign * margin[step], 0));
  const dots = { mode: error.length > 40 ? "lines" : "lines+markers" };
  return chart("Error by horizon", (colours) => ({
    traces: [
      ...(margin.some(Boolean)
        ? [band("95% limits", steps, edge(-1), edge(1), faded(colours.accent, 0.2))]
        : []),
      line("Held-out error", steps, error, colours.accent, dots),
      {
        name: "Reliable horizon",
        x: horizon ? [horizon] : [],
        y: [error[horizon - 1]],
        mode: "markers",
        marker: { size: 13, symbol: "circle-open", color: colours.ink, line: { width: 2 } },
      },
    ],
    showlegend: true,
    x: { title: "Steps ahead", ...wholeTicks(error.length) },
    y: {
      title: "Variance left unexplained",
      tickformat: "~%",
      hoverformat: ".2%",
      rangemode: "tozero",
    },
  }));
}

function dots(name, points, marker) {
  const [x, y, text] = ["x", "y", "text"].map((key) => points.map((point) => point[key]));
  return { name, x, y, text: text.map(literal), mode: "markers", marker, cliponaxis: false };
}

export function membersChart(members) {
  const ofKind = (kind, color) => {
    const own = members.filter((member) => member.kind === kind);
    const points = own.map(({ bias, variance, name }) => ({ x: bias, y: variance, text: name }));
    const size = own.map(({ weight }) => 8 + 20 * Math.sqrt(Math.abs(weight)));
    return dots(literal(spaced(kind)), points, { size, color, opacity: 0.75 });
  };
  return chart("Members' bias against variance", (colours) => {
    const colourOf = { network: colours.accent, linear: colours.warm, state_space: colours.violet };
    const kinds = distinct(members.map((member) => member.kind));
    return {
      traces: kinds.map((kind) => ofKind(kind, colourOf[kind] ?? colours.green)),
      showlegend: true,
      hovermode: "closest",
      x: { title: "Bias (mean error)", rangemode: "tozero" },
      // Around a single point, Plotly would run the axis from -1 to 1.
      y: {
        title: "Variance of the error",
        range: members.length > 1 ? null : [0, 2 * members[0].variance],
      },
      shapes: [rule("x", 0, colours.muted)],
    };
  });
}

/** `seated` lists the subcommittees' networks. The first `forBias` were chosen for low bias. */
export function subcommitteesChart({ squared_bias: bias, variance, seated }, forBias) {
  const points = (indices) =>
    indices.map((i) => ({ x: bias[i], y: variance[i], text: `network #${i + 1}` }));
  const dropped = upTo(bias.length).filter((index) => !seated.includes(index));
  const ring = { size: 14, symbol: "circle-open", line: { width: 2 } };
  return chart("Networks chosen for low bias and for low variance", (colours) => ({
    traces: [
      dots("Low bias", points(seated.slice(0, forBias)), { ...ring, color: colours.warm }),
      dots("Low variance", points(seated.slice(forBias)), { size: 7, color: colours.accent }),
      dots("Dropped", points(dropped), { size: 7, symbol: "x", color: colours.muted }),
    ],
    hovermode: "closest",
    x: { title: "Squared bias", ...scaleFor(bias) },
    y: { title: "Variance", ...scaleFor(variance) },
  }));
}

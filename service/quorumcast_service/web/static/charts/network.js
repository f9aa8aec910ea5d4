// A network's units and the connections that pruning left. Matrices are [to][from].

import { upTo } from "../columns.js";
import { svg } from "../dom.js";

const [WIDTH, HEIGHT, SIDE, TOP, BOTTOM] = [440, 290, 36, 6, 26];

const largest = (matrix) => Math.max(...matrix.flat().map(Math.abs));

function placeUnits(sizes) {
  const room = HEIGHT - TOP - BOTTOM;
  return sizes.map((size, layer) => {
    const gap = Math.min(room / size, 40);
    const x = SIDE + (layer * (WIDTH - 2 * SIDE)) / (sizes.length - 1);
    const radius = Math.min(gap * 0.36, 7);
    return upTo(size).map((unit) => ({
      x,
      y: TOP + room / 2 + (unit - (size - 1) / 2) * gap,
      radius,
    }));
  });
}

function connections(matrix, sources, ends, peak, kind = "") {
  const draw = (weight, from, to) => {
    const strength = Math.abs(weight) / peak;
    return svg("line", {
      ...{ x1: from.x, y1: from.y, x2: to.x, y2: to.y },
      class: `${weight > 0 ? "positive" : "negative"} ${kind}`,
      "stroke-width": 0.5 + 2.2 * strength,
      "stroke-opacity": 0.15 + 0.7 * strength,
    });
  };
  return matrix.map((row, to) => row.map((w, from) => w !== 0 && draw(w, sources[from], ends[to])));
}

function layerName(index, units) {
  if (index === 0) return "Inputs";
  return index === units.length - 1 ? "Output" : "Hidden";
}

export function networkPicture({ layers, skip }) {
  const units = placeUnits([layers[0][0].length, ...layers.map((matrix) => matrix.length)]);
  const peaks = layers.map(largest);
  // A direct connection competes with a whole path through the layers.
  const skipPeak =
    skip &&
    Math.max(
      largest(skip),
      peaks.reduce((a, b) => a * b),
    );
  const isUsed = (layer, unit) =>
    layer === layers.length ||
    [...layers[layer], ...((layer === 0 && skip) || [])].some((row) => row[unit] !== 0);
  const circle = (layer, { x, y, radius }, unit) =>
    svg("circle", { cx: x, cy: y, r: radius, class: isUsed(layer, unit) ? null : "removed" });
  const label = `Network of ${units.map((layer) => layer.length).join(", ")} units`;
  return svg(
    "svg",
    { class: "network", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": label },
    skip && connections(skip, units[0], units.at(-1), skipPeak, "skip"),
    layers.map((matrix, i) => connections(matrix, units[i], units[i + 1], peaks[i])),
    units.map((own, layer) => own.map((place, unit) => circle(layer, place, unit))),
    units.map(([{ x }], layer) => svg("text", { x, y: HEIGHT - 5 }, layerName(layer, units))),
  );
}

// A Plotly chart that follows its element's width and the light or dark scheme.

import { h } from "../dom.js";
import { failure } from "../widgets.js";

const DARK = matchMedia("(prefers-color-scheme: dark)");
const COLOURS = ["ink", "muted", "line", "surface", "accent", "warm", "green", "violet", "red"];
const TONES = ["accent", "warm", "green", "violet", "red", "muted"];
// No toolbar: it offers to upload the chart.
const CONFIG = { displayModeBar: false, showTips: false, typesetMath: false };
let library;

/** Plotly is large, so it is fetched when a chart is first in prospect. */
export function loadPlotly() {
  library ??= new Promise((resolve, reject) => {
    const onerror = () => {
      library = null;
      reject(new Error("the chart library could not be loaded"));
    };
    const onload = () => resolve(window.Plotly);
    document.head.append(h("script", { src: "static/plotly.js", onload, onerror }));
  });
  return library;
}

/** Plotly reads tags and entities in every label, so all text from data goes through here. */
export function literal(text) {
  return String(text).replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`);
}

/** A `#rrggbb` colour, made see-through. */
export function faded(colour, opacity) {
  const channels = colour.match(/\w\w/g).map((pair) => parseInt(pair, 16));
  return `rgba(${channels}, ${opacity})`;
}

/** A colour for the trace at `index`. After the last, they come round again paler. */
export function toneOf(colours, index) {
  const round = Math.floor(index / TONES.length);
  return faded(colours[TONES[index % TONES.length]], 0.85 ** (1 + 4 * round));
}

export function line(name, x, y, color, { width = 2, dash, ...rest } = {}) {
  return { name, x, y, mode: "lines", line: { color, width, dash }, ...rest };
}

export function band(name, x, low, high, fillcolor, rest = {}) {
  const outline = { x: [...x, ...x.toReversed()], y: [...high, ...low.toReversed()] };
  const look = { mode: "lines", line: { width: 0 }, fill: "toself", fillcolor, hoverinfo: "skip" };
  return { name, ...outline, ...look, ...rest };
}

/** A dotted rule across the chart, at a value of the axis "x" or "y". */
export function rule(axis, value, color) {
  const across = axis === "x" ? "y" : "x";
  const ends = { [`${axis}0`]: value, [`${axis}1`]: value, [`${across}0`]: 0, [`${across}1`]: 1 };
  return {
    type: "line",
    [`${across}ref`]: "paper",
    ...ends,
    line: { color, width: 1, dash: "dot" },
  };
}

/** Axis settings that put no tick between whole numbers, over a range of `length`. */
export const wholeTicks = (length) => (length <= 10 ? { dtick: 1 } : {});

function palette() {
  const style = getComputedStyle(document.documentElement);
  return Object.fromEntries(COLOURS.map((name) => [name, style.getPropertyValue(`--${name}`)]));
}

/** Thousands are 15k, but billionths are 1.5e-8. Raised exponents need styles that are forbidden. */
function exponentsFor(traces, along) {
  const isLarge = traces.some((trace) => trace[along].some((value) => Math.abs(value) >= 1));
  return { exponentformat: isLarge ? "SI extended" : "e" };
}

function axis(colours, { title, ...rest }) {
  return {
    title: { text: title && literal(title), standoff: 10, font: { size: 12 } },
    ticklabelstandoff: 4,
    gridcolor: colours.line,
    linecolor: colours.line,
    zeroline: false,
    automargin: true,
    fixedrange: true,
    ...rest,
  };
}

function layoutOf(colours, { traces, x = {}, y = {}, ...rest }) {
  const spike = { spikecolor: colours.muted, spikethickness: 1 };
  return {
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: colours.muted },
    paper_bgcolor: colours.surface,
    plot_bgcolor: colours.surface,
    margin: { t: 8, r: 12, b: 28, l: 40 },
    legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom", traceorder: "normal" },
    hovermode: "x unified",
    hoverlabel: {
      bgcolor: colours.surface,
      bordercolor: colours.line,
      font: { color: colours.ink },
    },
    dragmode: false,
    xaxis: axis(colours, {
      showgrid: false,
      showline: true,
      ...spike,
      ...exponentsFor(traces, "x"),
      ...x,
    }),
    yaxis: axis(colours, { hoverformat: ",.7~r", ...exponentsFor(traces, "y"), ...y }),
    ...rest,
  };
}

class Chart extends HTMLElement {
  #resizes = new ResizeObserver(() => this.#draw());
  #redraw = () => this.#draw();

  connectedCallback() {
    this.#resizes.observe(this);
    DARK.addEventListener("change", this.#redraw);
  }

  disconnectedCallback() {
    this.#resizes.disconnect();
    DARK.removeEventListener("change", this.#redraw);
    window.Plotly?.purge(this);
  }

  async #draw() {
    const plotly = await loadPlotly().catch((error) => this.replaceWith(failure(error)));
    if (!this.isConnected || !this.clientWidth) return;
    const colours = palette();
    const plan = this.plan(colours);
    const size = { width: this.clientWidth, height: this.clientHeight };
    await plotly.react(this, plan.traces, layoutOf(colours, { ...plan, ...size }), CONFIG);
  }
}
customElements.define("plotly-chart", Chart);

/** `plan(colours)` gives {traces, x, y, ...layout}. Axis titles are escaped here, trace names not. */
export function chart(label, plan, size = "") {
  const element = h("plotly-chart", { role: "img", "aria-label": label, class: size });
  return Object.assign(element, { plan });
}

export function figure(title, picture, ...caption) {
  const text = h("figcaption", { class: "muted" }, caption);
  return h("figure", { class: "card stack" }, h("h2", {}, title), picture, text);
}

// The Totals tab: the groups of one level side by side, adding up to the total of all series.

import { levelsOf } from "../charts/forecasts.js";
import { stackedChart } from "../charts/sums.js";
import { distinct, upTo, where } from "../columns.js";
import { h } from "../dom.js";
import { fileName, precise } from "../format.js";
import { memoryOf } from "../memory.js";
import { card, downloadButton, field, muted, noticeList, select, slot, table } from "../widgets.js";
import { futureChooser } from "./future.js";
import { forecastSettings } from "./settings.js";
import { periodNames } from "./sums.js";

const GRAND_TOTAL = "total";
const EACH_SERIES = "Series";
const MOST_SERIES = 200; // that are offered side by side, as a level of their own
const MOST_STACKED = 10; // groups in the chart, of which the last holds all smaller ones
const MOST_ACROSS = 6; // groups that fit beside each other as columns

const sum = (values) => values.reduce((total, value) => total + value, 0);
const addedUp = (groups) =>
  groups[0].values.map((_, period) => sum(groups.map(({ values }) => values[period])));

/** The ids at each level, by its name. Totals have ids such as `Region=North/Kind=Tea`. */
function levelsIn({ totals, columns, n_series: size }) {
  const levelOf = (id) => columns.static_cols.filter((name) => `/${id}`.includes(`/${name}=`));
  const grouped = totals.filter((id) => id !== GRAND_TOTAL);
  const levels = Map.groupBy(grouped, (id) => levelOf(id).join(" and "));
  if (size <= MOST_SERIES) levels.set(EACH_SERIES, null);
  return levels.size ? levels : new Map([["All series", []]]);
}

function nameOf(id, { totals, columns }) {
  if (!totals.includes(id)) return String(id);
  const bare = columns.static_cols.reduce((text, name) => text.replace(`/${name}=`, "/"), `/${id}`);
  return bare.slice(1) || "Blank";
}

function largestFirst(groups) {
  const sorted = groups.toSorted((a, b) => sum(b.values) - sum(a.values));
  if (sorted.length <= MOST_STACKED) return sorted;
  const rest = sorted.splice(MOST_STACKED - 1);
  return [...sorted, { name: `${rest.length} others`, values: addedUp(rest) }];
}

/** `lines` are {title, cells}, with a cell for each of `periods`. Many run down, and few across. */
function sideBySide(level, periods, lines, across) {
  const numeric = (title, cell) => ({ title, cell, numeric: true });
  const places = upTo(periods.length);
  if (across) {
    const columns = lines.map(({ title, cells }) => numeric(title, (row) => cells[row]));
    return table("Totals", [{ title: "Period", cell: (row) => periods[row] }, ...columns], places);
  }
  const columns = places.map((place) => numeric(periods[place], ({ cells }) => cells[place]));
  return table("Totals", [{ title: level, cell: ({ title }) => title }, ...columns], lines);
}

function comparison(model, level, forecast, sumOver) {
  const isListed = (id) => level !== EACH_SERIES || !model.totals.includes(id);
  const ids = distinct(forecast.unique_id).filter((id) => id !== GRAND_TOTAL && isListed(id));
  const rowsOf = (id) => where(forecast, "unique_id", id);
  const whole = rowsOf(GRAND_TOTAL);
  const groups = (ids.length ? ids : [GRAND_TOTAL]).map((id) => ({
    id,
    name: nameOf(id, model),
    values: rowsOf(id).mean,
  }));
  const periods = periodNames(rowsOf(groups[0].id), sumOver);
  const text = precise(Math.min(...groups.map(({ values }) => Math.max(...values.map(Math.abs)))));
  const lines = groups.map(({ id, name, values }) => ({
    title: h("a", { href: model.address({ series: id, tab: null }) }, name),
    cells: values.map(text),
  }));
  const totals = addedUp(groups).map((value) => h("strong", {}, text(value)));
  lines.push({ title: "Together", cells: totals });
  if (whole.mean.length) {
    const [percent] = levelsOf(whole);
    const bounds = (low, row) => `${text(low)} to ${text(whole[`hi-${percent}`][row])}`;
    lines.push({ title: `${percent}% interval`, cells: whole[`lo-${percent}`].map(bounds) });
  }
  return [
    stackedChart(periods, largestFirst(groups), model.columns.roles.targets[0]),
    sideBySide(level, periods, lines, groups.length <= Math.max(MOST_ACROSS, periods.length)),
    muted("These are means, which add up. Medians and the ends of intervals do not."),
  ];
}

export function groupsTab(api, model) {
  const kept = memoryOf("groups", model.name);
  const levels = levelsIn(model);
  const choices = [...levels.keys()].map((name) => [name, name]);
  const level = select(choices, kept.level, { onchange: () => (kept.level = level.value) });
  const future = futureChooser(api, model, update, "groups");
  const settings = forecastSettings(model, ["horizon", "sums"], update);
  settings.element.prepend(field("Side by side", level));
  const [result, saving] = [slot(), slot()];
  const path = `${model.path}/forecast`;

  function request() {
    const own = levels.get(level.value);
    const ids = own && [...own, ...model.totals.filter((id) => id === GRAND_TOTAL)];
    const sums = settings.sumOver() && { sum_over: settings.sumOver() };
    return future.bodyOf({ ...settings.options(), ...sums, mean: true, unique_id: ids });
  }

  async function draw() {
    const [chosen, sumOver] = [level.value, settings.sumOver()];
    const { forecast, notices } = await api.post(path, request()).catch(future.explain);
    const name = fileName(model, "by", chosen, sumOver && `sums-${sumOver}`);
    const save = () => api.download(`${name}.csv`, path, { format: "csv" }, request());
    return [
      future.assumption(),
      noticeList(notices),
      comparison(model, chosen, forecast, sumOver),
      h("p", {}, downloadButton("Download CSV", saving, save)),
    ];
  }

  function update() {
    saving.clear();
    if (!future.isChosen()) result.clear();
    else if (settings.element.reportValidity()) result.load(draw);
  }

  update();
  const heading = h("div", { class: "row apart top" }, h("h2", {}, "Totals"), settings.element);
  return card(null, heading, future.element, result.element, saving.element);
}

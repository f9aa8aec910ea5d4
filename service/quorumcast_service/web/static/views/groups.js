// The Totals tab: the groups of one level side by side, adding up to the total of all series.

import { levelsOf } from "../charts/forecasts.js";
import { stackedChart } from "../charts/sums.js";
import { rowsOf, upTo, where } from "../columns.js";
import { h } from "../dom.js";
import { fileName, precise } from "../format.js";
import { memoryOf } from "../memory.js";
import { card, downloadButton, field, muted, noticeList, select, slot, table } from "../widgets.js";
import { futureChooser } from "./future.js";
import { forecastSettings } from "./settings.js";
import { periodNames } from "./sums.js";

const GRAND_TOTAL = "total";
const EACH_SERIES = "Series";
const MOST_LISTED = 200; // A table has at most this many groups, or single series.
const MOST_STACKED = 10; // More colours cannot be told apart in a chart.
const MOST_ACROSS = 6; // This many groups fit beside each other as columns.

const sum = (values) => values.reduce((total, value) => total + value, 0);
const addedUp = (groups) =>
  groups[0].values.map((_, period) => sum(groups.map(({ values }) => values[period])));

/** The ids at each level, by its name. Totals have ids such as `Region=North/Kind=Tea`. */
function levelsIn({ totals, columns, n_series: size }) {
  const levelOf = (id) => columns.static_cols.filter((name) => `/${id}`.includes(`/${name}=`));
  const grouped = totals.filter((id) => id !== GRAND_TOTAL);
  const levels = Map.groupBy(grouped, (id) => levelOf(id).join(" and "));
  if (size <= MOST_LISTED) levels.set(EACH_SERIES, null);
  return levels.size ? levels : new Map([["All series", []]]);
}

function nameOf(id, { totals, columns }) {
  if (!totals.includes(id)) return String(id);
  const bare = columns.static_cols.reduce((text, name) => text.replace(`/${name}=`, "/"), `/${id}`);
  return bare.slice(1) || "Blank";
}

/** At most so many groups. If there are more, the smallest are added up into one. */
function atMost(most, groups) {
  if (groups.length <= most) return groups;
  const largest = groups.toSorted((a, b) => sum(b.values) - sum(a.values));
  const rest = largest.splice(most - 1);
  return [...largest, { name: `${rest.length} others`, values: addedUp(rest) }];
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

function comparison(model, level, { forecast, notices }, sumOver) {
  const isListed = (id) => level !== EACH_SERIES || !model.totals.includes(id);
  const byId = Map.groupBy(rowsOf(forecast), (row) => row.unique_id);
  const ids = [...byId.keys()].filter((id) => id !== GRAND_TOTAL && isListed(id));
  const whole = where(forecast, "unique_id", GRAND_TOTAL);
  const groups = (ids.length ? ids : [GRAND_TOTAL]).map((id) => ({
    id,
    name: nameOf(id, model),
    values: byId.get(id).map((row) => row.mean),
  }));
  const periods = periodNames(where(forecast, "unique_id", groups[0].id), sumOver, notices);
  const text = precise(Math.max(...addedUp(groups).map(Math.abs)) / groups.length);
  const lines = atMost(MOST_LISTED, groups).map(({ id, name, values }) => ({
    title: id == null ? name : h("a", { href: model.address({ series: id, tab: null }) }, name),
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
    stackedChart(periods, atMost(MOST_STACKED, groups), model.columns.roles.targets[0]),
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
    const asked = { sum_over: settings.sumOver(), mean: true, unique_id: ids };
    return future.bodyOf({ ...settings.options(), ...asked });
  }

  async function draw() {
    const [chosen, sumOver] = [level.value, settings.sumOver()];
    const reply = await api.post(path, request()).catch(future.explain);
    const name = fileName(model, "by", chosen, sumOver && `sums-${sumOver}`);
    const save = () => api.download(`${name}.csv`, path, { format: "csv" }, request());
    return [
      future.assumption(),
      noticeList(reply.notices),
      comparison(model, chosen, reply, sumOver),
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

// A model: which version and series to look at, and a tab for each way of looking.

import { h } from "../dom.js";
import { count, extent, moment } from "../format.js";
import { jobsAddress, modelAddress } from "../routes.js";
import { actionButton, field, muted, noticeList, plainChoices, select, slot } from "../widgets.js";
import { backtestCard } from "./backtest.js";
import { committeeTab } from "./committee.js";
import { forecastCard } from "./forecast.js";
import { plantTab } from "./plant.js";

const MOST_LISTED = 1000;

const TABS = {
  forecast: ["Forecast", (api, model) => [forecastCard(api, model), backtestCard(api, model)]],
  committee: [
    "Committee",
    (_, { shown, columns }) => committeeTab(shown.committee, columns.roles.targets[0]),
  ],
  plant: ["Plant", (_, model) => plantTab(model.shown.readiness)],
};

const isPlant = ({ columns, shown }) =>
  columns.roles.controls.length > 0 || shown.readiness?.operating_points;

async function versionPicker(api, model, go) {
  const { items } = await api.get(`models/${model.name}/versions`, { limit: MOST_LISTED });
  const choices = items.map(({ version, aliases }) => [
    version,
    aliases.includes("current") ? `${version} (current)` : version,
  ]);
  const onchange = ({ target }) => go({ version: target.value, series: null });
  return (
    items.length > 1 &&
    field("Version", select(choices, model.version, { id: "version", onchange }))
  );
}

async function seriesPicker(api, model, go) {
  if (model.n_series === 1) return null;
  const params = { version: model.version, limit: MOST_LISTED };
  const { items } = await api.get(`models/${model.name}/series`, params);
  const value = model.shown.unique_id;
  const attributes = {
    id: "series",
    onchange: ({ target }) => go({ series: target.value || null }),
  };
  if (items.length === model.n_series) {
    return field("Series", select(plainChoices(items), value, attributes));
  }
  const suggestions = items.map((id) => h("option", { value: id }));
  return [
    field("Series (type any name)", h("input", { ...attributes, value, list: "series-names" })),
    h("datalist", { id: "series-names" }, suggestions),
  ];
}

function summary({ n_series: total, shown, options, version, created_at: created }) {
  const data = total > 1 ? `${count(total, "series", "series")}; this one has ` : "";
  return [
    muted(`${data}${extent(shown)}`),
    muted(`Version ${version} · preset ${options.preset} · trained ${moment(created)}`),
  ];
}

function footer(api, { name, version }) {
  const outcome = slot();
  const save = () => api.download(`${name}-${version}.qcm`, `models/${name}/file`, { version });
  const jobs = h(
    "a",
    { class: "button", href: jobsAddress({ model: name }) },
    "Jobs of this model",
  );
  const buttons = h(
    "p",
    { class: "row" },
    actionButton("Download the model file", outcome, save),
    jobs,
  );
  return [buttons, outcome.element];
}

/** The parts get the description with its `path`, the `shown` series and the `job` that led here. */
export async function modelView(api, { id: name, params: { job, ...params } }) {
  const path = `models/${name}`;
  const described = await api.get(path, {
    version: params.version,
    unique_id: params.series,
    limit: 1,
  });
  const model = { ...described, shown: described.series[0], path, job };
  const address = (changes) => modelAddress(name, { ...params, ...changes });
  const go = (changes) => (location.hash = address(changes));
  const [versions, series, training] = await Promise.all([
    versionPicker(api, model, go),
    seriesPicker(api, model, go),
    job && api.find(`jobs/${encodeURIComponent(job)}`),
  ]);

  const tabs = Object.keys(TABS).filter((tab) => tab !== "plant" || isPlant(model));
  const open = tabs.includes(params.tab) ? params.tab : "forecast";
  const tabLink = (tab) =>
    h(
      "a",
      { id: `tab-${tab}`, href: address({ tab }), "aria-current": tab === open && "page" },
      TABS[tab][0],
    );
  const remarks = (training?.notices ?? []).filter((notice) => notice.code !== "columns_chosen");
  return [
    h(
      "header",
      { class: "row apart" },
      h("div", {}, h("h1", {}, name), summary(model)),
      h("div", { class: "row" }, series, versions),
    ),
    noticeList(remarks),
    h("nav", { class: "tabs", "aria-label": "Model" }, tabs.map(tabLink)),
    TABS[open][1](api, model),
    footer(api, model),
  ];
}

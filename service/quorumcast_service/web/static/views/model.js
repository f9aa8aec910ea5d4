// A model: which version and series to look at, and a tab for each way of looking.

import { fill, h } from "../dom.js";
import { count, extent, fileName, moment } from "../format.js";
import { memoryOf } from "../memory.js";
import { jobsAddress, modelAddress } from "../routes.js";
import { downloadButton, failure, muted, noticeList, slot } from "../widgets.js";
import { backtestCard } from "./backtest.js";
import { catalogueTab } from "./catalogue.js";
import { committeeTab } from "./committee.js";
import { inputsCard } from "./effects.js";
import { forecastCard } from "./forecast.js";
import { groupsTab } from "./groups.js";
import { firstLiveSeries, seriesPicker, versionPicker } from "./pickers.js";
import { plantTab } from "./plant.js";
import { updatingTab } from "./updating.js";

const hasSeveral = (model) => model.n_series > 1;
const isPlant = ({ columns, shown }) =>
  shown?.readiness && (columns.roles.controls.length > 0 || shown.readiness.operating_points);

/** Each has a title, whether a model has it, and what it shows. */
const TABS = {
  forecast: [
    "Forecast",
    (model) => model.shown,
    (api, model) => [forecastCard(api, model), inputsCard(model.shown), backtestCard(api, model)],
  ],
  series: ["All series", hasSeveral, catalogueTab],
  totals: ["Totals", (model) => model.shown && model.totals.length > 0, groupsTab],
  committee: [
    "Committee",
    (model) => model.shown,
    (_, { shown, columns }) => committeeTab(shown, columns.roles.targets[0]),
  ],
  plant: ["Plant", isPlant, (api, model) => plantTab(model.shown.readiness, api, model)],
  update: ["Update", () => true, updatingTab],
};

function summary({ n_series: total, shown, options, version, aliases, created_at: created }) {
  const data = [total > 1 && count(total, "series", "series"), shown && extent(shown)];
  const standing = aliases.includes("current") ? "" : ", not the current one";
  return [
    muted(data.filter(Boolean).join("; this one has ")),
    muted(`Version ${version}${standing} · preset ${options.preset} · trained ${moment(created)}`),
  ];
}

function footer(api, { name, path, version }) {
  const outcome = slot();
  const save = () =>
    api.download(`${fileName({ name, version })}.qcm`, `${path}/file`, { version });
  const jobs = h(
    "a",
    { class: "button", href: jobsAddress({ model: name }) },
    "Jobs of this model",
  );
  const buttons = [downloadButton("Download the model file", outcome, save), jobs];
  return [h("p", { class: "row" }, buttons), outcome.element];
}

/** With the `shown` series; or, if the model has no such series, with that `refusal`. */
async function describe(api, path, { version, series }) {
  try {
    const id = series ?? (await firstLiveSeries(api, path, version));
    const described = await api.get(path, { version, unique_id: id, limit: 1 });
    // A description of one series does not list the totals.
    const listing =
      described.options.hierarchy?.length && !described.totals
        ? await api.get(path, { version, limit: 0 })
        : described;
    return { ...described, shown: described.series[0], totals: listing.totals ?? [] };
  } catch (refusal) {
    if (series == null || refusal.status !== 422) throw refusal;
    const described = await describe(api, path, { version });
    return { ...described, shown: hasSeveral(described) ? null : described.shown, refusal };
  }
}

function tabBar(model, tabs) {
  const link = (tab) => {
    const current = tab === model.tab && "page";
    const attributes = { id: `tab-${tab}`, href: model.address({ tab }), "aria-current": current };
    return h("a", attributes, TABS[tab][0]);
  };
  return h("nav", { class: "tabs", "aria-label": "Model" }, tabs.map(link));
}

/**
 * The parts get the description with its `path`, the `shown` series, the open `tab`, the `job` that
 * led here, and `address(changes)`, which keeps the version, the series and the tab.
 */
export async function modelView(api, { id: name, params: { job, search, ...params } }) {
  const path = `models/${name}`;
  const model = { ...(await describe(api, path, params)), path, job };
  const held = { version: model.version, ...params };
  const tabs = Object.keys(TABS).filter((tab) => TABS[tab][1](model));
  const facts = h("div", {}, summary(model));
  model.tab = tabs.includes(params.tab) ? params.tab : tabs[0];
  model.address = (changes) => modelAddress(name, { ...held, ...changes });
  model.refreshSummary = async () => fill(facts, summary(await describe(api, path, held)));
  if (search != null) Object.assign(memoryOf("catalogue", name), { search, page: 0 });

  const [versions, training] = await Promise.all([
    versionPicker(api, model),
    job && api.find(`jobs/${encodeURIComponent(job)}`),
  ]);
  api.signal.throwIfAborted();
  history.replaceState(null, "", model.address({ job }));
  const remarks = (training?.notices ?? []).filter((notice) => notice.code !== "columns_chosen");
  return [
    h(
      "header",
      { class: "row apart" },
      h("div", {}, h("h1", {}, name), facts),
      h("div", { class: "row" }, hasSeveral(model) && seriesPicker(api, model), versions),
    ),
    model.refusal && failure(model.refusal),
    noticeList(remarks),
    tabBar(model, tabs),
    TABS[model.tab][2](api, model),
    footer(api, model),
  ];
}

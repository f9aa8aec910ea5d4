// The lists of models and of jobs, a page at a time.

import { fill, h } from "../dom.js";
import { finder } from "../finder.js";
import { duration, moment, percent, whole } from "../format.js";
import { memoryOf } from "../memory.js";
import { jobAddress, jobsAddress, modelAddress } from "../routes.js";
import { badge, card, field, muted, plainChoices, select, table } from "../widgets.js";
import { jobTitle, modelLink } from "./job.js";
import { isUnfinished } from "./progress.js";

const PAGE_SIZE = 25;
const REFRESH_MILLISECONDS = 2000;
const STATUSES = ["pending", "running", "succeeded", "failed", "cancelled"];

const link = (id, href, text) => h("a", { id, href }, text);

const column = (title, name, text, numeric) => ({
  title,
  numeric,
  value: (model) => model[name],
  cell: (model) => text(model[name], model),
});
const MODEL_COLUMNS = [
  column("Name", "name", (name, { version }) => link(null, modelAddress(name, { version }), name)),
  column("Version", "version", String, true),
  column("Series", "series", whole, true),
  column("Horizon", "horizon", String, true),
  column("Preset", "preset", String),
  column("Updated", "updated_at", moment),
];
const JOB_COLUMNS = [
  { title: "Job", cell: (job) => link(`job-${job.id}`, jobAddress(job.id), jobTitle(job)) },
  {
    title: "Status",
    cell: (job) => [badge(job.status), job.status === "running" && ` ${percent(job.progress)}`],
  },
  { title: "Model", cell: (job) => modelLink(job, `Version ${job.version}`) ?? "–" },
  { title: "Series", numeric: true, cell: (job) => whole(job.series) },
  { title: "Took", numeric: true, cell: (job) => duration(job.started_at, job.finished_at) },
  { title: "Submitted", cell: (job) => moment(job.created_at) },
];

function empty(what) {
  const start = h("a", { class: "button primary", href: "#/" }, "Make a forecast");
  return h("div", { class: "empty" }, muted(`There are no ${what} to show.`), start);
}

function jobList(params, { items, next_cursor: next }) {
  const turn = (id, cursor, text) =>
    h("a", { id, class: "button", href: jobsAddress({ ...params, cursor }) }, text);
  const turns = [
    params.cursor && turn("first", null, "First page"),
    next && turn("next", next, "Next page"),
  ];
  return [
    items.length ? table("List of jobs", JOB_COLUMNS, items) : empty("jobs"),
    turns.some(Boolean) && h("nav", { class: "row", "aria-label": "Pages" }, turns),
  ];
}

export async function modelsView(api) {
  const models = await api.all("models");
  const list = () => finder("List of models", MODEL_COLUMNS, models, memoryOf("models"));
  return [h("h1", {}, "Models"), card(null, models.length ? list() : empty("models"))];
}

export async function jobsView(api, route) {
  const { status, model, cursor } = route.params;
  const place = card();

  async function refresh() {
    const page = await api.get("jobs", { limit: PAGE_SIZE, status, model, cursor });
    const focused = place.querySelector(":focus")?.id;
    fill(place, jobList(route.params, page));
    if (focused) document.getElementById(focused)?.focus();
    if (page.items.some(isUnfinished)) refreshSoon();
  }
  function refreshSoon() {
    const retry = (error) => error.status === 401 || api.signal.aborted || refreshSoon();
    setTimeout(() => refresh().catch(retry), REFRESH_MILLISECONDS);
  }

  await refresh();
  const onchange = ({ target }) =>
    (location.hash = jobsAddress({ model, status: target.value || null }));
  const filter = select([["", "Any"], ...plainChoices(STATUSES)], status, {
    id: "status",
    onchange,
  });
  const title = h("h1", {}, model ? `Jobs of ${model}` : "Jobs");
  return [h("header", { class: "row apart" }, title, field("Status", filter)), place];
}

// The lists of models and of jobs, a page at a time.

import { fill, h } from "../dom.js";
import { duration, moment, percent, whole } from "../format.js";
import { jobAddress, jobsAddress, modelAddress, query } from "../routes.js";
import { badge, card, field, muted, plainChoices, select, table } from "../widgets.js";
import { jobTitle } from "./job.js";
import { isUnfinished } from "./progress.js";

const PAGE_SIZE = 25;
const REFRESH_MILLISECONDS = 2000;
const STATUSES = ["pending", "running", "succeeded", "failed", "cancelled"];

const link = (id, href, text) => h("a", { id, href }, text);

const MODEL_COLUMNS = [
  { title: "Name", cell: ({ name }) => link(null, modelAddress(name), name) },
  { title: "Version", numeric: true, cell: (model) => model.version },
  { title: "Series", numeric: true, cell: (model) => whole(model.series) },
  { title: "Horizon", numeric: true, cell: (model) => model.horizon },
  { title: "Preset", cell: (model) => model.preset },
  { title: "Updated", cell: (model) => moment(model.updated_at) },
];
const JOB_COLUMNS = [
  { title: "Job", cell: (job) => link(`job-${job.id}`, jobAddress(job.id), jobTitle(job)) },
  {
    title: "Status",
    cell: (job) => [badge(job.status), job.status === "running" && ` ${percent(job.progress)}`],
  },
  { title: "Series", numeric: true, cell: (job) => whole(job.series) },
  { title: "Took", numeric: true, cell: (job) => duration(job.started_at, job.finished_at) },
  { title: "Submitted", cell: (job) => moment(job.created_at) },
];

function listing({ section, params }, columns, { items, next_cursor: next }) {
  const turn = (id, cursor, text) =>
    h("a", { id, class: "button", href: `#/${section}${query({ ...params, cursor })}` }, text);
  const empty = h(
    "div",
    { class: "empty" },
    muted(`There are no ${section} to show.`),
    h("a", { class: "button primary", href: "#/" }, "Make a forecast"),
  );
  const turns = [
    params.cursor && turn("first", null, "First page"),
    next && turn("next", next, "Next page"),
  ];
  return [
    items.length ? table(`List of ${section}`, columns, items) : empty,
    turns.some(Boolean) && h("nav", { class: "row", "aria-label": "Pages" }, turns),
  ];
}

export async function modelsView(api, route) {
  const page = await api.get("models", { limit: PAGE_SIZE, cursor: route.params.cursor });
  return [h("h1", {}, "Models"), card(null, listing(route, MODEL_COLUMNS, page))];
}

export async function jobsView(api, route) {
  const { status, model, cursor } = route.params;
  const place = card();

  async function refresh() {
    const page = await api.get("jobs", { limit: PAGE_SIZE, status, model, cursor });
    const focused = place.querySelector(":focus")?.id;
    fill(place, listing(route, JOB_COLUMNS, page));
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

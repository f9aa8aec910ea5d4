// One job: its progress, then its outcome.

import { fill, h } from "../dom.js";
import { count, duration, moment } from "../format.js";
import { memoryOf } from "../memory.js";
import { jobsAddress, modelAddress, query } from "../routes.js";
import { card, failure, muted, noticeList } from "../widgets.js";
import { backtestResult } from "./backtest.js";
import { follow, whyNoResult } from "./progress.js";

const TITLES = { train: "Training", backtest: "Backtest", upload: "Upload" };

export const jobTitle = (job) => `${TITLES[job.kind]} of ${job.model ?? "a table"}`;

/** A link to the model that a job made or tested, once its version is known. */
export function modelLink({ model, version }, text = `${model}, version ${version}`) {
  return version == null ? null : h("a", { href: modelAddress(model, { version }) }, text);
}

/** Where to go from a job that has no result. */
async function nextLinks(api, job) {
  const link = (href, text) => h("a", { class: "button", href }, text);
  const { file } = memoryOf("job", job.id);
  const exists = job.model && (await api.find(`models/${job.model}/versions`, { limit: 1 }));
  return h(
    "p",
    { class: "row" },
    file
      ? link(`#/${query({ again: job.id })}`, `Set up ${file.name} again`)
      : link("#/", "Choose a file"),
    exists && link(modelAddress(job.model), `Back to ${job.model}`),
    link(jobsAddress(), "All jobs"),
  );
}

async function outcomeOf(api, job, goesOn) {
  const remarks = noticeList(job.notices.filter((notice) => notice.message !== job.error));
  if (job.status !== "succeeded") return [whyNoResult(job), remarks, await nextLinks(api, job)];
  delete memoryOf("job", job.id).file;
  if (job.kind === "backtest") return backtestResult(api, job);
  const href = modelAddress(job.model, { version: job.version });
  if (goesOn) location.replace(`${href}&job=${job.id}`);
  return [
    h("p", {}, `Version ${job.version} was made in ${duration(job.started_at, job.finished_at)}.`),
    remarks,
    h("p", {}, h("a", { class: "button primary", href }, "See the forecast")),
  ];
}

function factsOf(job) {
  const link = modelLink(job);
  const size = count(job.series, "series", "series");
  return [link && [link, " · "], `${size} · submitted ${moment(job.created_at)}`];
}

export async function jobView(api, { id, params }) {
  const job = await api.get(`jobs/${id}`);
  const [place, facts] = [card(), muted(factsOf(job))];
  follow(api, job, place)
    .then((ended) => {
      fill(facts, factsOf(ended));
      return outcomeOf(api, ended, params.then === "model");
    })
    .catch(failure)
    .then((nodes) => fill(place, nodes));
  return [h("header", {}, h("h1", {}, jobTitle(job)), facts), place];
}

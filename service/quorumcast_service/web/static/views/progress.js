// Following a job until it ends.

import { fill, h } from "../dom.js";
import { percent } from "../format.js";
import { actionButton, failure, muted, slot } from "../widgets.js";

const RETRY_MILLISECONDS = 2000;
const PROGRESS_SECONDS = 0.7; // The bar moves this often. The end of a job is heard at once.

export const isUnfinished = (job) => job.status === "pending" || job.status === "running";

/** Why a job that has ended has no result. */
export function whyNoResult(job) {
  return job.status === "failed"
    ? failure({ message: job.error })
    : muted("The job was cancelled.");
}

/** Show a job's progress in `place`, and resolve to the job once it has ended. */
export async function follow(api, job, place) {
  const bar = h("progress", { max: 1, "aria-label": "Progress" });
  const state = h("span", { role: "status" });
  const share = h("strong");
  const outcome = slot();
  const cancel = actionButton("Cancel", outcome, async () => {
    await api.post(`jobs/${job.id}/cancel`);
  });
  const words = h("p", { class: "row apart" }, state, share);
  const say = (text) => state.textContent === text || fill(state, text);
  fill(place, h("div", { class: "following" }, h("div", {}, words, bar), cancel), outcome.element);

  while (isUnfinished(job)) {
    const activity = job.kind === "backtest" ? "Backtesting" : "Training";
    say(job.status === "pending" ? "Waiting for a worker" : activity);
    bar.value = job.progress;
    fill(share, percent(job.progress));
    job = await nextState(api, job, () => say("The server does not answer. Trying again"));
  }
  return job;
}

/** A job outlives a restart of the server, so the page waits that out. */
async function nextState(api, job, onOutage) {
  for (;;) {
    try {
      return await api.get(`jobs/${job.id}`, { wait: PROGRESS_SECONDS });
    } catch (error) {
      if (!(error.status === 0 || error.status >= 500)) throw error;
      onOutage();
      await new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));
    }
  }
}

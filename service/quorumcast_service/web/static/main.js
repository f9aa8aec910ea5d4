// Shows the view that the address names. A view is an async function that returns its nodes.

import { Api } from "./api.js";
import { h } from "./dom.js";
import { currentRoute } from "./routes.js";
import { jobView } from "./views/job.js";
import { jobsView, modelsView } from "./views/lists.js";
import { modelView } from "./views/model.js";
import { uploadView } from "./views/upload.js";
import { failure } from "./widgets.js";

const main = document.querySelector("main");
let leaving = new AbortController();

function viewFor({ section, id }) {
  if (section === "models") return id ? modelView : modelsView;
  if (section === "jobs") return id ? jobView : jobsView;
  return uploadView;
}

async function nodesFor(route, signal) {
  try {
    return await viewFor(route)(new Api(signal), route);
  } catch (error) {
    const again = h("button", { onclick: show }, "Try again");
    return [h("h1", {}, "This cannot be shown"), failure(error), h("p", {}, again)];
  }
}

function markSection(section) {
  for (const link of document.querySelectorAll(".masthead nav a")) {
    link.ariaCurrent = link.hash === `#/${section}` ? "page" : null;
  }
}

async function show() {
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  const route = currentRoute();
  main.ariaBusy = "true";
  const nodes = await nodesFor(route, signal);
  if (signal.aborted) return;

  // A picker that led here keeps the focus. Otherwise the keyboard starts from the heading.
  const focused = document.activeElement.id;
  main.replaceChildren(h("div", { class: "stack wide" }, nodes));
  main.ariaBusy = null;
  const heading = main.querySelector("h1");
  heading.tabIndex = -1;
  (main.querySelector(`[id="${CSS.escape(focused)}"]`) ?? heading).focus();
  document.title = `${heading.textContent} · Quorumcast`;
  markSection(route.section);
}

addEventListener("hashchange", show);
show();

// Publishing a forecast, and the published ones beside what then happened.

import { chart, faded, line, literal } from "../charts/chart.js";
import { timeAxis } from "../charts/forecasts.js";
import { where } from "../columns.js";
import { h } from "../dom.js";
import { count, fileName, moment, valueName } from "../format.js";
import { actionButton, downloadButton, muted, noticeList, slot, table } from "../widgets.js";
import { spanOf } from "./changes.js";

const MOST_SHOWN = 12;
const ROWS_SHOWN = 400;

/** `request(changes)` gives the body of the forecast that is on the screen. */
export function publishButton(api, model, request) {
  const outcome = slot();
  async function publish() {
    const body = request({ unique_id: null, publish: true });
    const { published, notices } = await api.post(`${model.path}/forecast`, body);
    const kept = `The forecast of ${count(published.series, "series", "series")} is published`;
    const link = h("a", { href: model.address({ tab: "update" }) }, "See the published forecasts");
    const said = `${kept}, and is kept until ${moment(published.expires_at)}. `;
    const skipped = notices.filter(({ code }) => code === "series_skipped");
    return [h("p", { class: "note good", role: "status" }, said, link), noticeList(skipped, "warn")];
  }
  return [h("p", {}, actionButton("Publish this forecast", outcome, publish)), outcome.element];
}

/** The observations from about as long before the first forecast as the forecasts span. */
function recent(history, target, forecasts) {
  const firsts = forecasts.map(({ rows }) => history.ds.indexOf(rows.ds[0]));
  const first = Math.min(history.ds.length, ...firsts.filter((row) => row >= 0));
  const from = Math.max(first - Math.max(history.ds.length - first, 2 * MOST_SHOWN), 0);
  return { x: history.ds.slice(from), y: history[target].slice(from) };
}

function pastChart(history, target, forecasts) {
  const { x, y } = recent(history, target, forecasts);
  return chart("Published forecasts beside what happened", (colours) => ({
    traces: [
      line("Observed", x, y, colours.ink, { width: 2 }),
      ...forecasts.map(({ id, rows }, age) =>
        line(`Forecast ${literal(id)}`, rows.ds, rows.yhat, faded(colours.accent, age ? 0.45 : 1), {
          mode: "lines+markers",
          marker: { size: 4 },
          showlegend: age === 0,
        }),
      ),
    ],
    x: timeAxis(x),
    y: { title: valueName(target) },
  }));
}

async function againstOutcomes(api, { path, version, shown, columns }, items) {
  const [target, unique_id] = [columns.roles.targets[0], shown.unique_id];
  async function rowsOf({ id }) {
    const { forecast } = await api.get(`${path}/forecasts/${id}`, { unique_id });
    return { id, rows: forecast.target ? where(forecast, "target", target) : forecast };
  }
  const [{ history }, ...all] = await Promise.all([
    api.get(`${path}/history`, { version, unique_id, last: ROWS_SHOWN }),
    ...items.filter(({ options }) => !options.sum_over).map(rowsOf),
  ]);
  const forecasts = all.filter(({ rows }) => rows.ds?.length);
  if (!history.ds || !forecasts.length) return null;
  const whose = unique_id == null ? "" : ` for ${unique_id}`;
  return [
    pastChart(history, target, forecasts),
    muted(`Each blue line is a forecast${whose} as it was given. The darkest is the newest.`),
  ];
}

export async function publishedList(api, model) {
  const { items } = await api.get(`${model.path}/forecasts`, { limit: MOST_SHOWN });
  if (!items.length) {
    return muted("None yet. Publish a forecast on the Forecast tab, to compare it with what follows.");
  }
  const outcome = slot();
  const save = ({ id, version }) => {
    const name = `${fileName({ name: model.name, version }, "forecast", id)}.xlsx`;
    const download = () => api.download(name, `${model.path}/forecasts/${id}`, { format: "xlsx" });
    return downloadButton("Excel", outcome, download, { "aria-label": `Forecast ${id} for Excel` });
  };
  const columns = [
    { title: "Forecast", cell: (each) => each.id },
    { title: "Published", cell: (each) => moment(each.created_at) },
    { title: "Times", cell: spanOf },
    { title: "Series", numeric: true, cell: (each) => each.series },
    { title: "Version", numeric: true, cell: (each) => each.version },
    { title: "Download", cell: save },
  ];
  const latest = new URL(`v1/${model.path}/forecasts/latest?format=csv`, location.href).href;
  return [
    model.shown && (await againstOutcomes(api, model, items)),
    table("Published forecasts", columns, items),
    outcome.element,
    muted("A spreadsheet or a BI tool finds the newest at ", h("code", {}, latest)),
  ];
}

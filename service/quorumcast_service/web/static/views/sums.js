// A forecast's sums over weeks, months or all steps ahead.

import { sumsChart } from "../charts/sums.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { muted } from "../widgets.js";
import { forecastTable } from "./numbers.js";
import { PERIODS } from "./settings.js";

const monthOf = (day) =>
  new Date(day).toLocaleDateString("en", { month: "short", year: "numeric", timeZone: "UTC" });
const PERIOD_NAMES = {
  W: (day) => day,
  M: monthOf,
  Q: (day) => `Q${Math.ceil(day.slice(5, 7) / 3)} ${day.slice(0, 4)}`,
  Y: (day) => day.slice(0, 4),
};

/**
 * A name for each row of a forecast table, whose rows are sums over `sumOver` if that is set.
 * The reply's `notices` tell whether the steps ahead end within the last period.
 */
export function periodNames({ ds, step }, sumOver, notices) {
  if (sumOver in PERIOD_NAMES) {
    const names = ds.map((time) => PERIOD_NAMES[sumOver](time.slice(0, 10)));
    const isCutShort = notices.some(({ code }) => code === "period_incomplete");
    return isCutShort ? names.with(-1, `${names.at(-1)}, in part`) : names;
  }
  const firsts = ds ?? step.map((each) => `step ${each}`);
  return firsts.map((first) => (sumOver ? `${count(sumOver, "step")} from ${first}` : `${first}`));
}

export function sumsFigure(rows, target, sumOver, notices) {
  const names = periodNames(rows, sumOver, notices);
  const period = PERIODS[sumOver];
  return h(
    "section",
    { class: "stack" },
    h("h3", {}, period ? `Sums by ${period}` : "The sum of all steps ahead"),
    names.length > 1 && sumsChart(names, rows, target),
    forecastTable(`Sums of ${target}`, rows, "Period", names),
    muted(
      "Each interval is that of the sum itself, not a sum of the steps' intervals.",
      period && ` A ${period} that has begun includes its stored rows.`,
    ),
  );
}

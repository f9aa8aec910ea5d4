// The server's messages in the page's own words. An option is called by its control's label.

import { stepsOf } from "./format.js";

/** The label of the control that sets each option. */
export const LABELS = {
  absent: "A step without a row",
  allow_gap: "Append despite the gap",
  controls: "Control of a plant",
  date_order: "Order in dates",
  decimal: "Decimal mark",
  delimiter: "Delimiter",
  encoding: "Encoding",
  exclude: "Series to leave out",
  experiment_col: "Experiment of a plant",
  freq: "Time step",
  header_row: "Line of the column names",
  hierarchy: "Totals that add up",
  holidays: "Holidays",
  horizon: "Steps ahead",
  id_col: "Series name",
  inputs: "Input, known ahead",
  missing: "Words for a missing value",
  missing_codes: "Codes such as -9999",
  n_windows: "Windows",
  name: "Model name",
  past_inputs: "Input, not known ahead",
  preset: "Preset",
  pretrained: "Add the pretrained model",
  resample: "Combine rows within a step",
  season_length: "Steps per season",
  sheet: "Sheet",
  static_inputs: "Describes the series",
  sum_over: "Sum over",
  target: "Target",
  time_col: "Time",
  timezone: "Time zone",
};

// Advice on options that have no control here is left out, and tables are called what they are.
const PHRASES = [
  ["turn `missing_codes` off", "change `missing_codes`"],
  ["`n_windows`, `step_size` or `horizon`", "`n_windows`, or train for fewer `horizon`"],
  [
    "its first `steps`; a longer `horizon` completes it",
    "its first steps; more `horizon` complete it",
  ],
  [", or turn `refit` off", ""],
  ["taken as the `future`", "taken as the future values"],
  ["give `future`", "choose a file of future values"],
  ["`future`", "the file of future values"],
  ["`ds` counts", "its times count"],
  ["in `ds` or the trained time column", "in the column that held them in training"],
  ["train with `ds`", "train with a column of times"],
  ["column 'ds', ", ""],
  ["column 'y', ", ""],
  ["column 'y': ", ""],
];

export function inPageWords(message) {
  return PHRASES.reduce((text, [phrase, plain]) => text.replaceAll(phrase, plain), message)
    .replace(/`(\w+)`|^(\w+)(?=: )/g, (text, quoted, leading) => {
      const name = quoted ?? leading;
      return Object.hasOwn(LABELS, name) ? `“${LABELS[name]}”` : text;
    })
    .replace(/\b(steps?) of (\d*(?:us|ms|s|min|h|D|B|W|SM|M|Q|Y))\b/g, (_, word, freq) => {
      return `${word} of ${stepsOf(freq)}`;
    });
}

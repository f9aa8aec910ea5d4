// The values of a model's inputs and controls for the steps ahead: held steady, or from a file.

import { formOf } from "../api.js";
import { fill, h } from "../dom.js";
import { memoryOf } from "../memory.js";
import { field, fileButton, form, muted, slot } from "../widgets.js";
import { readingOptions } from "./reading.js";

const rethrow = (error) => Promise.reject(error);
const NOTHING_TO_CHOOSE = {
  isChosen: () => true,
  servesAll: () => true,
  bodyOf: (options) => options,
  assumption: () => null,
  explain: rethrow,
};

/** Among labels, a blank is one too. */
function valueInput(value, isText) {
  if (isText) return h("input", { value });
  const rounded = value && Number(value.toPrecision(7));
  return h("input", { type: "number", step: "any", required: true, value: rounded });
}

const valueOf = (input) => (input.type === "number" ? input.valueAsNumber : input.value);
const way = (words, ...controls) => h("div", { class: "stack" }, muted(words), controls);

/**
 * A file serves all of a model's series. Values that are held steady take its place for one
 * `subject` only, by default the series that is shown, until another file is chosen.
 */
export function futureChooser(api, model, onChoice, subject = [model.shown.unique_id]) {
  const { targets, inputs, controls } = model.columns.roles;
  const names = [...inputs, ...controls];
  if (!names.length) return NOTHING_TO_CHOOSE;
  const kept = memoryOf("future", model.name);
  const key = JSON.stringify([subject, names]);
  const held = () => kept.held?.[key];
  const reading = readingOptions(onChoice, {}, memoryOf("reading", model.name));
  const [steady, ways] = [slot(), h("p", { class: "row" })];
  let planned = false; // whether the stored rows end with inputs that have no target yet

  function hold(values) {
    kept.held = { ...kept.held, [key]: values };
    showWays();
    onChoice();
  }

  async function useFile(file) {
    await reading.startOn(api, file);
    Object.assign(kept, { file, held: {} });
    hold(null);
  }

  function showWays() {
    const isSetAside = kept.file && held();
    const back = isSetAside && h("button", { onclick: () => hold(null) }, "Use the file again");
    fill(ways, fileButton("Choose a file of future values", useFile), back);
  }

  async function steadyForm() {
    const asked = { version: model.version, unique_id: model.shown.unique_id, last: 1 };
    const { history: latest } = await api.get(`${model.path}/history`, asked);
    const boxes = names.map((name, index) =>
      valueInput(held()?.[index] ?? latest[name]?.[0], model.columns.labels[index]?.length > 0),
    );
    planned = targets.every((target) => latest[target][0] == null);
    if (planned && !kept.file && !held()) onChoice();
    return form(
      { class: "row" },
      () => hold(boxes.map(valueOf)),
      names.map((name, index) => field(name, boxes[index])),
      h("button", {}, "Hold steady"),
    );
  }

  /** The body of a forecast request with these `options`. */
  function bodyOf(options) {
    if (held()) {
      const columns = names.map((name, at) => [name, Array(options.horizon).fill(held()[at])]);
      return { ...options, future: Object.fromEntries(columns) };
    }
    return kept.file ? formOf(kept.file, { ...reading.options(), ...options }) : options;
  }

  /** Says which values the forecast has used. The options that a refusal named are settled. */
  function assumption() {
    reading.offerFor([]);
    if (!held()) return muted(`With the values in ${kept.file?.name ?? "the last stored rows"}.`);
    const values = names.map((name, index) => `${name} held at ${held()[index]}`).join(", ");
    return muted(`With ${values}.`, kept.file && ` Elsewhere, ${kept.file.name} still applies.`);
  }

  /** Offers the options that a refusal names, and passes it on. */
  function explain(error) {
    reading.offerFor([error.message]);
    return rethrow(error);
  }

  steady.load(steadyForm);
  showWays();
  const needed = h("strong", {}, names.join(", "));
  const element = h(
    "div",
    { class: "note info stack" },
    h("p", {}, "The forecast depends on ", needed, " in the steps ahead."),
    h(
      "div",
      { class: "halves" },
      way("Keep one value throughout. The latest is filled in.", steady.element),
      way("Or give a file with a row for each step ahead, and columns named as in training.", ways),
    ),
    reading.offered,
  );
  const isChosen = () => Boolean(kept.file || held() || planned);
  return { element, isChosen, servesAll: () => !held(), bodyOf, assumption, explain };
}

// The values of a model's inputs and controls for the steps ahead: held steady, or from a file.

import { formOf } from "../api.js";
import { h } from "../dom.js";
import { memoryOf } from "../memory.js";
import { field, fileButton, form, muted, slot } from "../widgets.js";
import { readingOptions } from "./reading.js";

/** Among labels, a blank is one too. */
function valueInput(value, isText) {
  if (isText) return h("input", { value });
  const rounded = value && Number(value.toPrecision(7));
  return h("input", { type: "number", step: "any", required: true, value: rounded });
}

const valueOf = (input) => (input.type === "number" ? input.valueAsNumber : input.value);

/** A file is kept for all of a model's series, and typed values for the series they were typed for. */
export function futureChooser(model, names, historyOf, onChoice) {
  const shared = memoryOf("future", model.name);
  const own = memoryOf("future", model.name, model.shown.unique_id, names);
  let planned = false; // whether the stored rows end with inputs that have no target yet
  const choose = (file, held) => {
    [shared.file, own.held] = [file, held];
    onChoice();
  };

  async function steadyForm() {
    const latest = await historyOf(1);
    const inputs = names.map((name, index) =>
      valueInput(own.held?.[index] ?? latest[name]?.[0], model.columns.labels[index]?.length > 0),
    );
    planned = model.columns.roles.targets.every((target) => latest[target][0] == null);
    if (planned && !shared.file && !own.held) onChoice();
    return form(
      { class: "row" },
      () => choose(null, inputs.map(valueOf)),
      names.map((name, index) => field(name, inputs[index])),
      h("button", {}, "Hold steady"),
    );
  }

  const reading = readingOptions(onChoice, {}, memoryOf("reading", model.name));
  const steady = slot();
  steady.load(steadyForm);
  const way = (words, control) => h("div", { class: "stack" }, muted(words), control);
  const element = h(
    "div",
    { class: "note info stack" },
    h(
      "p",
      {},
      "The forecast depends on ",
      h("strong", {}, names.join(", ")),
      " in the steps ahead.",
    ),
    h(
      "div",
      { class: "halves" },
      way("Keep one value throughout. The latest is filled in.", steady.element),
      way(
        "Or give a file with a row for each step ahead, and columns named as in training.",
        h("p", {}, fileButton("Choose a file of future values", choose)),
      ),
    ),
    reading.offered,
  );

  /** The body of a forecast request with these `options`. */
  function bodyOf(options) {
    if (shared.file) return formOf(shared.file, { ...reading.options(), ...options });
    if (!own.held) return options;
    const columns = names.map((name, index) => [
      name,
      Array(options.horizon).fill(own.held[index]),
    ]);
    return { ...options, future: Object.fromEntries(columns) };
  }

  function assumption() {
    if (shared.file) return `With the values in ${shared.file.name}.`;
    if (!own.held) return "With the values in the last stored rows.";
    return `With ${names.map((name, index) => `${name} held at ${own.held[index]}`).join(", ")}.`;
  }

  return {
    element,
    isChosen: () => Boolean(shared.file || own.held || planned),
    servesAll: () => Boolean(shared.file || !own.held),
    offerFor: reading.offerFor,
    bodyOf,
    assumption,
  };
}

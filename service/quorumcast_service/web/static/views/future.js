// The values of a model's inputs and controls for the steps ahead: held steady, or from a file.

import { formOf } from "../api.js";
import { h } from "../dom.js";
import { field, form, muted, slot } from "../widgets.js";
import { readingOptions } from "./reading.js";

const rounded = (value) => value && Number(value.toPrecision(7));

export function futureChooser(names, historyOf, onChoice) {
  let chosen = null; // a File, or [name, value] pairs
  const choose = (choice) => {
    chosen = choice;
    onChoice();
  };

  async function steadyForm() {
    const latest = await historyOf(1);
    const input = (name) =>
      h("input", { type: "number", step: "any", required: true, value: rounded(latest[name][0]) });
    const inputs = names.map(input);
    return form(
      { class: "row" },
      () => choose(names.map((name, index) => [name, inputs[index].valueAsNumber])),
      names.map((name, index) => field(name, inputs[index])),
      h("button", {}, "Hold steady"),
    );
  }

  const onchange = () => {
    choose(picker.files[0]);
    picker.value = "";
  };
  const picker = h("input", { type: "file", hidden: true, onchange });
  const reading = readingOptions(onChoice);
  const steady = slot();
  steady.load(steadyForm);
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
      h(
        "div",
        { class: "stack" },
        muted("Keep one value throughout. The latest is filled in."),
        steady.element,
      ),
      h(
        "div",
        { class: "stack" },
        muted("Or give a file with a row for each step ahead, and columns named as in training."),
        h(
          "p",
          {},
          h("button", { onclick: () => picker.click() }, "Choose a file of future values"),
          picker,
        ),
      ),
    ),
    reading.offered,
  );

  /** The body of a forecast request with these `options`. */
  function bodyOf(options) {
    if (chosen instanceof File) return formOf(chosen, { ...reading.options(), ...options });
    const columns = chosen.map(([name, value]) => [name, Array(options.horizon).fill(value)]);
    return { ...options, future: Object.fromEntries(columns) };
  }

  return {
    element,
    isChosen: () => chosen != null,
    isFile: () => chosen instanceof File,
    offerFor: reading.offerFor,
    bodyOf,
    assumption: () =>
      chosen instanceof File
        ? `With the values in ${chosen.name}.`
        : `With ${chosen.map(([name, value]) => `${name} held at ${value}`).join(", ")}.`,
  };
}

// Who holds the weight, what each stage decided, and the pictures behind those decisions.

import { figure } from "../charts/chart.js";
import { networkPicture } from "../charts/network.js";
import { componentsChart, horizonChart, learningChart } from "../charts/stages.js";
import { membersChart, subcommitteesChart } from "../charts/stages.js";
import { fill, h } from "../dom.js";
import { capitalised, number, percent, spaced } from "../format.js";
import { card, field, muted, plainChoices, select, table } from "../widgets.js";

const MEMBER_COLUMNS = [
  { title: "Member", cell: (member) => member.name },
  {
    title: "Weight",
    cell: ({ weight, kind }) => [
      h("progress", { class: kind, value: weight, max: 1, "aria-hidden": "true" }),
      percent(weight),
    ],
  },
  { title: "Bias", numeric: true, cell: (member) => number(member.bias) },
  { title: "Variance", numeric: true, cell: (member) => number(member.variance) },
];

const said = ({ choice, reason }) => `${capitalised(choice)}: ${reason}.`;

function weights({ members, weight_by_kind: byKind }) {
  const shares = Object.entries(byKind).map(
    ([kind, weight]) => `${spaced(kind)} ${percent(weight)}`,
  );
  return card(
    "Who holds the weight",
    muted(`By kind: ${shares.join(", ")}.`),
    h("div", { class: "members" }, table("Members", MEMBER_COLUMNS, members)),
  );
}

function decisions(stages) {
  const entry = ({ stage, choice, reason, figures }) =>
    h(
      "div",
      {},
      h("dt", {}, capitalised(spaced(stage)), figures.design && h("small", {}, figures.design)),
      h("dd", {}, capitalised(choice), h("small", {}, capitalised(reason))),
    );
  return card(
    "What each stage decided, and why",
    h("dl", { class: "decisions" }, stages.map(entry)),
  );
}

function networkFigure(member) {
  const all = [member.layers, member.skip ?? []].flat(3);
  const kept = all.filter((weight) => weight !== 0).length;
  return figure(
    kept < all.length ? "The pruned network" : "The heaviest network",
    networkPicture(member),
    `${capitalised(member.name)} keeps ${kept < all.length ? kept : "all"} of its ${all.length} connections. `,
    "Blue is positive, orange negative, and thick is strong for its layer.",
    member.skip && " Dashed lines go straight to the output.",
  );
}

function overallFigures({ members, stages }, target) {
  const [horizon, subcommittees] = ["reliable_horizon", "subcommittees"].map((name) =>
    stages.findLast(({ stage }) => stage === name),
  );
  const measured = members.filter((member) => member.variance != null);
  const drawn = members.find((member) => member.layers);
  return [
    horizon && figure("Error by horizon", horizonChart(horizon.figures), said(horizon)),
    measured.length > 0 &&
      figure(
        "Bias against variance",
        membersChart(measured),
        `Each member's errors in ${target} on held-out data. A larger dot has more weight.`,
      ),
    drawn && networkFigure(drawn),
    subcommittees &&
      figure(
        "Subcommittees",
        subcommitteesChart(subcommittees.figures, parseInt(subcommittees.choice, 10)),
        said(subcommittees),
      ),
  ];
}

function designFigures(stages, design) {
  const [inputs, training] = ["inputs", "training"].map((name) =>
    stages.find(({ stage, figures }) => stage === name && figures.design === design),
  );
  const course = training.figures.stages.map((stage) => stage.name).join(", then ");
  return [
    figure("Component variances", componentsChart(inputs.figures), said(inputs)),
    figure(
      "Learning curves",
      learningChart(training.figures),
      `The first network, trained on ${course}. ${capitalised(training.reason)}.`,
    ),
  ];
}

/** A design is a set of lags with a scale, for linear members or for networks. */
function designs({ members, stages }) {
  const names = stages
    .filter(({ stage }) => stage === "training")
    .map(({ figures }) => figures.design);
  if (!names.length) {
    return muted(
      "No network was trained on the lags of this series alone, so it has no components or learning curves.",
    );
  }
  const heaviest = members.find((member) => member.layers) ?? members[0];
  const first = names.find((name) => heaviest.name.startsWith(`${name} #`)) ?? names.at(-1);
  const place = h("div", { class: "halves" }, designFigures(stages, first));
  const onchange = ({ target }) => fill(place, designFigures(stages, target.value));
  const picker =
    names.length > 1 && field("Training of", select(plainChoices(names), first, { onchange }));
  return [picker && h("div", { class: "row" }, picker), place];
}

/** Bias and variance are those of the first `target`. */
export function committeeTab({ committee }, target) {
  return [
    weights(committee),
    h("div", { class: "halves" }, overallFigures(committee, target)),
    designs(committee),
    decisions(committee.stages),
  ];
}

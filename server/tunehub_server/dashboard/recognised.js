// What the server read in the text, before anything is submitted.

import { h } from "./dom.js";
import { plural } from "./format.js";
import { badge, empty, notice, operatorLabel } from "./parts.js";
import { prose } from "./prose.js";

const RECIPE = `import logging
logging.basicConfig()
logging.getLogger("autotvm").setLevel(logging.DEBUG)`;

export const nothingYet = () => [
  empty("Nothing to read yet", "TVM names its untuned operators if your build script starts with:"),
  h("pre.recipe", RECIPE),
];

export const modelChosen = () =>
  empty(
    "An ONNX model",
    "A worker finds its operators once you submit it. The job then lists them. Those that take longest get more of the trials.",
  );

export const remarks = (list) => list.map(({ message }) => notice("warn", prose(message)));

function item({ label, target, line, reason }) {
  const place = [line && `line ${line}`, target].filter(Boolean).join(" · ");
  return h(
    "li",
    h("div", operatorLabel(label), " ", reason && badge("skipped")),
    h("div.muted.small", reason ? [place, " · ", prose(reason)] : place),
  );
}

export function recognised(inspection) {
  const tunable = inspection.workloads.filter(({ reason }) => !reason).length;
  const skipped = inspection.workloads.length - tunable;
  // What is skipped comes first, where it cannot be scrolled out of sight.
  const ordered = inspection.workloads.toSorted((a, b) => !a.reason - !b.reason);
  return [
    h(
      "p.tally",
      { role: "status" },
      `${plural(tunable, "operator")} to tune`,
      skipped > 0 && `, ${skipped} skipped`,
    ),
    remarks(inspection.remarks),
    h("ul.found", { tabindex: 0, "aria-label": "Operators" }, ordered.map(item)),
  ];
}

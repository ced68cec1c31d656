// The model that a job was made from, and how it did as a whole with the log.

import { h } from "./dom.js";
import { count, plural, speedup, time } from "./format.js";
import { kernelTable } from "./kernels.js";
import { badge, figures, notice } from "./parts.js";
import { prose } from "./prose.js";

const STAGES = {
  extracting: "A worker finds its operators first.",
  tuning:
    "When its operators are tuned, the whole model is built with the log and without, and compared.",
  checking: "The whole model is being built with the log and without, and compared.",
};

const size = (value) => String(Number(value.toPrecision(2)));

function verdict(checks, stage) {
  if (!checks.length) return stage === "done" ? badge("not checked", "warn") : badge(stage, "active");
  if (checks.some((check) => !check.same_output || check.matches_onnxruntime === false)) {
    return badge("output differs", "bad");
  }
  const slower = checks.some((check) => check.slower);
  return slower ? badge("slower", "warn") : badge("same output", "good");
}

function againstOnnxRuntime(check) {
  if (check.matches_onnxruntime === null) {
    return notice("warn", "Not checked against ONNX Runtime. ", check.onnxruntime_note);
  }
  const rival = check.by_exact_reference
    ? "an exact reference (ONNX Runtime, with products that cannot saturate)"
    : "ONNX Runtime";
  return check.matches_onnxruntime
    ? h("p.agrees", `It agrees with ${rival}, to ${size(check.onnxruntime_difference)}.`)
    : notice("bad", `It differs from ${rival}. `, check.onnxruntime_note);
}

const spell = (inputs) =>
  Object.entries(inputs)
    .map(([name, shape]) => `${name}=${shape.join("x")}`)
    .join(" ");

const results = (check) => [
  figures({
    Untuned: time(check.untuned_ms),
    Tuned: time(check.tuned_ms),
    "Model speed-up": speedup(check.speedup),
    "Warnings left": `${count(check.warnings)} of ${count(check.untuned_warnings)}`,
  }),
  againstOnnxRuntime(check),
  h(
    "p.muted.small",
    `The largest difference from the untuned output is ${size(check.max_difference)}, in values up to ${size(check.max_output)}. `,
    `Layout changes: ${check.untuned_layout_changes} untuned, ${check.layout_changes} tuned.`,
  ),
  kernelTable(check.kernels),
];

export function modelCard({ model, state }) {
  if (!model) return null;
  const inputs = [model.inputs, ...model.more_inputs].map(spell);
  const checks = [model.check, ...model.more_checks].filter(Boolean);
  return h(
    "section.card.stack.model",
    h(
      "div",
      h("div.spread", h("h2", model.name), verdict(checks, model.stage)),
      h("p.muted.small", [plural(model.nodes, "node"), ...inputs].join(" · ")),
    ),
    checks.flatMap((check, n) => [inputs.length > 1 && h("h3", inputs[n]), ...results(check)]),
    !checks.length && STAGES[model.stage] && h("p.muted", STAGES[model.stage]),
    !checks.length &&
      state === "cancelled" &&
      notice(
        "warn",
        "The job was cancelled, so the whole model was never checked with the log. ",
        "Its output and its speed are unknown. Start the job again to go on from here.",
      ),
    model.rewritten.length > 0 &&
      notice(
        "plain",
        `It was rewritten, as TVM misreads or refuses its ${model.rewritten.join(", ")}. `,
        "Build from the rewritten file.",
      ),
    model.notes.map((note) => notice("plain", prose(note))),
    model.reason && notice(state === "failed" ? "bad" : "warn", prose(model.reason)),
  );
}

// The page that makes a job.

import { get } from "./api.js";
import { h, render } from "./dom.js";
import { count, plural } from "./format.js";
import {
  alertArea,
  attempt,
  field,
  heading,
  loading,
  notice,
  trouble,
  workerCommand,
} from "./parts.js";
import { poll } from "./poll.js";
import { modelChosen, nothingYet, recognised } from "./recognised.js";
import { isModel, isWeights, modelSource, textSource } from "./sources.js";

const TYPING_PAUSE = 250;
const EXAMPLE = `Cannot find tuning records for:
    target=llvm -keys=cpu -mcpu=core-avx2
    key=('conv2d_NCHWc.x86', ('TENSOR', …

or one layer on each line:

conv2d:1x64x56x56,64x64x3x3,padding=1
dense:128x768,768x768`;

// It outlives the page, so that a look at the fleet does not lose what was pasted.
let draft = "";

function followDevices(select, hint, alerts, signal) {
  async function refresh() {
    const { items } = await get("v1/devices", { signal });
    const chosen = select.value;
    render(
      select,
      h("option", { value: "" }, "Any that runs the target"),
      items.map(({ name, workers }) =>
        h(
          "option",
          { value: name },
          `${name} (${workers ? plural(workers, "worker") : "no worker"})`,
        ),
      ),
    );
    select.value = chosen;
    const staffed = items.some(({ workers }) => workers);
    render(
      hint,
      !staffed &&
        notice(
          "warn",
          "No worker is running, so a job will wait. Start one with ",
          workerCommand(),
        ),
    );
  }
  poll(refresh, { every: 5000, alerts, signal });
}

export function tunePage({ signal }) {
  const text = h(
    "textarea",
    { rows: 11, spellcheck: "false", wrap: "off", placeholder: EXAMPLE },
    draft,
  );
  const picker = h("input", { type: "file", multiple: true, hidden: true });
  const shapes = h("input.mono", {
    placeholder: "data=1x3x224x224 or batch=1,8",
    spellcheck: "false",
  });
  const options = {
    device: h("select", h("option", { value: "" }, "Any that runs the target")),
    engine: h(
      "select",
      h("option", { value: "autotvm" }, "AutoTVM (TVM 0.19)"),
      h("option", { value: "metaschedule" }, "MetaSchedule (apache-tvm)"),
    ),
    target: h("input", { placeholder: "The build's, or the device's own", spellcheck: "false" }),
    trials: h("input", { type: "number", min: 1, placeholder: "Until it stops gaining" }),
    time_limit: h("input", { type: "number", min: 1, placeholder: "None" }),
  };
  const textField = field("Build output or layers", text);
  const shapesField = field("Input shapes, where the model leaves them open", shapes);
  const submit = h("button.primary", { disabled: true }, "Start tuning");
  const [fileRow, found, hint] = [h("div.file"), h("div.stack"), h("div.alerts")];
  const [alerts, refusal] = [alertArea(), alertArea()];
  let file = null;
  let weights = [];
  let reading;
  let timer;

  function source() {
    if (file) return isModel(file) ? modelSource(file, weights, shapes.value) : textSource(file);
    return text.value.trim() ? textSource(text.value) : null;
  }

  async function inspect() {
    reading?.abort();
    const { signal: superseded } = (reading = new AbortController());
    const chosen = source();
    submit.disabled = !chosen;
    render(refusal);
    if (!chosen?.inspect) return render(found, chosen ? modelChosen() : nothingYet());
    if (file) render(found, loading());
    try {
      render(found, recognised(await chosen.inspect(options.target.value.trim(), superseded)));
    } catch (error) {
      if (superseded.aborted) return;
      submit.disabled = error.status === 422;
      render(found, trouble(error, !submit.disabled && inspect));
    }
  }

  /** One file, or a model and the files of its weights, which may also be dropped after it. */
  function choose(files) {
    const more = file && isModel(file) && files.length && !files.some(isModel);
    const chosen = more && files.every(isWeights) ? [file, ...weights, ...files] : files;
    file = chosen.find(isModel) ?? chosen[0] ?? null;
    weights = file && isModel(file) ? chosen.filter((other) => !isModel(other)) : [];
    const size = [file, ...weights].reduce((sum, part) => sum + (part?.size ?? 0), 0);
    picker.value = "";
    textField.hidden = Boolean(file);
    shapesField.hidden = !(file && isModel(file));
    render(
      fileRow,
      h(
        "button",
        { type: "button", onclick: () => (file ? choose([]) : picker.click()) },
        file ? "Remove file" : "Choose a file",
      ),
      file
        ? h(
            "span",
            h("b", file.name),
            weights.length > 0 && ` and ${plural(weights.length, "file")} of weights`,
            ` · ${count(Math.ceil(size / 1024))} KiB`,
          )
        : h("span.muted", "or drop one here: saved build output, or an .onnx model with its .data"),
    );
    inspect();
  }

  text.oninput = options.target.oninput = () => {
    draft = text.value;
    clearTimeout(timer);
    timer = setTimeout(inspect, TYPING_PAUSE);
  };
  picker.onchange = () => choose([...picker.files]);

  const form = h(
    "form.card.stack",
    textField,
    fileRow,
    picker,
    shapesField,
    h(
      "div.options",
      field("Engine", options.engine),
      field("Device", options.device),
      field("Target", options.target),
      field("Trials for each operator", options.trials),
      field("Time limit in seconds", options.time_limit),
    ),
    refusal,
    h("div.actions", submit),
  );
  form.ondragover = (event) => {
    if (event.dataTransfer.types.includes("Files")) event.preventDefault();
  };
  form.ondrop = (event) => {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    choose([...event.dataTransfer.files]);
  };
  form.onsubmit = attempt(refusal, async (event) => {
    event.preventDefault();
    clearTimeout(timer);
    submit.disabled = true;
    submit.textContent = "Sending…";
    try {
      const values = Object.entries(options).map(([name, input]) => [name, input.value.trim()]);
      const job = await source()?.submit(Object.fromEntries(values));
      if (!job) return;
      draft = "";
      location.hash = `#/jobs/${job.id}`;
    } finally {
      submit.disabled = false;
      submit.textContent = "Start tuning";
    }
  });

  choose([]);
  followDevices(options.device, hint, alerts, signal);
  return [
    heading(
      "Tune",
      "Paste TVM's fallback warnings, and get a verified log that makes them go away.",
    ),
    alerts,
    hint,
    h("div.columns", form, h("section.card.stack", h("h2", "Recognised"), found)),
  ];
}

// A job's logs, and the lines that build with them.

import { h } from "./dom.js";
import { isResolved } from "./workloads.js";

/** One log for each target, because TVM would mix up their records. */
export function logsOf(job) {
  const targets = [...new Set(job.workloads.filter(isResolved).map((w) => w.target))];
  const ending = job.engine === "metaschedule" ? "-db.zip" : ".log";
  return targets.map((target, i) => ({
    target,
    name: `tuned${targets.length > 1 ? `-${i + 1}` : ""}${ending}`,
  }));
}

/** It is downloaded beside the log, under this name. */
export const REWRITTEN = "tuned.onnx";

const VNNI = `if tvm.target.codegen.llvm_version_major() >= 22:  # it takes VNNI's factors only as bytes
    call, cast = tvm.tir.call_llvm_pure_intrin, lambda a: tvm.tir.reinterpret("int8x64", a)
    tvm.tir.call_llvm_pure_intrin = lambda kind, name, *a: call(
        kind, name, *([*a[:-2], *map(cast, a[-2:])] if "vpdpbusd.512" in name else a))`;

// JSON's strings are also Python's.
function withLog({ name, target }, { model }) {
  const [json, needs] = [JSON.stringify, (setting) => model?.build_settings.includes(setting)];
  const file = model?.rewritten.length ? REWRITTEN : model?.name;
  const config = needs("disable_cse") ? ', config={"tir.disable_cse_tir": True}' : "";
  return [
    model && "import onnx, tvm, tvm.relay",
    needs("vnni_bytes") && VNNI,
    model &&
      `mod, params = tvm.relay.frontend.from_onnx(onnx.load(${json(file)}), ${json(model.inputs)})`,
    `with tvm.autotvm.apply_history_best(${json(name)}), tvm.transform.PassContext(opt_level=3${config}):`,
    `    lib = tvm.relay.build(mod, target=${json(target)}, params=params)`,
  ]
    .filter(Boolean)
    .join("\n");
}

function asDictionary(target) {
  const [kind, ...words] = target.split(" ");
  const value = (name, text) =>
    ["keys", "mattr"].includes(name) ? text.split(",") : /^\d+$/.test(text) ? Number(text) : text;
  const options = words.map((word) => word.slice(1).split("="));
  return { kind, ...Object.fromEntries(options.map(([name, text]) => [name, value(name, text)])) };
}

function withDatabase({ name, target }, { model, workloads }) {
  const [json, folder] = [JSON.stringify, name.replace(/\.zip$/, "")];
  const version = workloads.find((w) => w.target === target && isResolved(w)).tvm_version;
  const reading = model && [
    "import onnx",
    "from tvm.relax.frontend.onnx import from_onnx",
    `mod = from_onnx(onnx.load(${json(model.name)}), shape_dict=${json(model.inputs)})`,
  ];
  // A model's records are for its fused kernels. A shape's are for the operator inside one.
  const equality = model ? "" : ', module_equality="anchor-block"';
  return [
    `# For TVM ${version}, after: unzip ${name} -d ${folder}`,
    "from tvm.s_tir import meta_schedule as ms",
    ...(reading ?? []),
    `db = ms.database.JSONDatabase(work_dir=${json(folder)}${equality})`,
    `target = ${json(asDictionary(target))}`,
    "lib = ms.relax_integration.compile_relax(db, mod, target, None, enable_warning=True)",
  ].join("\n");
}

async function copy({ currentTarget: button }) {
  const code = button.previousElementSibling;
  getSelection().selectAllChildren(code);
  // Pages that come over plain HTTP have no clipboard. The selection is then left to the user.
  await navigator.clipboard?.writeText(code.textContent).then(
    () => (button.textContent = "Copied"),
    () => {},
  );
}

export function usage(job, logs) {
  const snippet = job.engine === "metaschedule" ? withDatabase : withLog;
  const block = (log) =>
    h(
      "div.snippet",
      h("pre", { tabindex: 0 }, snippet(log, job)),
      h("button", { onclick: copy }, navigator.clipboard ? "Copy" : "Select"),
    );
  return logs.length > 0 && h("section.card.stack", h("h2", "Build with the log"), logs.map(block));
}

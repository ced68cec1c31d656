// The part of the form that says what to tune: text, or files.

import { Dimensions } from "./dimensions.js";
import { h, render } from "./dom.js";
import { count, plural } from "./format.js";
import { inputsOf } from "./onnx.js";
import { field } from "./parts.js";
import { isModel, isWeights, modelSource, textSource } from "./sources.js";

const EXAMPLE = `Cannot find tuning records for:
    target=llvm -keys=cpu -mcpu=core-avx2
    key=('conv2d_NCHWc.x86', ('TENSOR', …

or one layer on each line:

conv2d:1x64x56x56,64x64x3x3,padding=1
dense:128x768,768x768`;

export class TuneInput {
  text = h("textarea", { rows: 11, spellcheck: "false", wrap: "off", placeholder: EXAMPLE });
  file = null;
  #weights = [];
  #dimensions = new Dimensions();
  #textField = field("Build output or layers", this.text);
  #picker = h("input", { type: "file", multiple: true, hidden: true });
  #fileRow = h("div.file");
  #onFiles;
  element = h("div.stack", this.#textField, this.#fileRow, this.#picker, this.#dimensions.element);

  constructor(onFiles) {
    this.#onFiles = onFiles;
    this.#picker.onchange = () => this.#picker.files.length && this.choose([...this.#picker.files]);
    this.#showFiles();
  }

  get source() {
    if (!this.file) return this.text.value.trim() ? textSource(this.text.value) : null;
    if (!isModel(this.file)) return textSource(this.file);
    return modelSource(this.file, this.#weights, this.#dimensions);
  }

  /** One file, or a model and the files of its weights, which may also be dropped after it. */
  async choose(files) {
    const earlier = this.file;
    const more = earlier && isModel(earlier) && files.length && files.every(isWeights);
    const chosen = more ? [earlier, ...this.#weights, ...files] : files;
    const file = (this.file = chosen.find(isModel) ?? chosen[0] ?? null);
    this.#weights = file && isModel(file) ? chosen.filter((other) => !isModel(other)) : [];
    this.#picker.value = "";
    this.#showFiles();
    if (file !== earlier) {
      const inputs = file && isModel(file) ? await inputsOf(file) : [];
      if (file !== this.file) return;
      this.#dimensions.show(inputs);
    }
    this.#onFiles();
  }

  /** Below what is there, unless it is there. */
  addLayer(layer) {
    const lines = this.text.value.split("\n").map((line) => line.trim());
    if (!lines.includes(layer)) this.text.value = `${this.text.value.trimEnd()}\n${layer}`.trimStart();
    this.choose([]);
  }

  clear() {
    if (!this.file) this.text.value = "";
    this.choose([]);
  }

  #showFiles() {
    const [file, weights] = [this.file, this.#weights];
    const size = [file, ...weights].reduce((sum, part) => sum + (part?.size ?? 0), 0);
    this.#textField.hidden = Boolean(file);
    render(
      this.#fileRow,
      h(
        "button",
        { type: "button", onclick: () => (file ? this.choose([]) : this.#picker.click()) },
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
  }
}

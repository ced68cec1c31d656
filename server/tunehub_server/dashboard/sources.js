// What a job can be made from. Each source can `inspect` itself, if at all, and `submit` itself.

import { post } from "./api.js";
import { tar } from "./tar.js";

const NAME_CHARACTERS = 200;
const TEXT = { "Content-Type": "text/plain" };

/** Pasted text, or a file, which goes as bytes because only the server knows its encodings. */
export function textSource(body) {
  const inspect = (target, signal) =>
    post("v1/dashboard/inspection", { body, headers: TEXT, query: { target }, signal });
  return {
    inspect,
    submit: (query) => post("v1/jobs", { body, headers: TEXT, query }),
  };
}

/** Only a worker has the TVM that finds a model's operators. */
export function modelSource(file, weights, shapes) {
  return {
    submit: (options) =>
      post("v1/models", {
        body: weights.length ? tar([file, ...weights]) : file,
        headers: { "Content-Type": "application/octet-stream" },
        query: {
          ...options,
          name: file.name.slice(-NAME_CHARACTERS),
          input_shape: shapes.split(/\s+/),
        },
      }),
  };
}

/** The server says what to do with a model that is not ONNX. */
export const isModel = (file) => /\.(onnx|tflite|pt[2hl]?|torchscript)$/i.test(file.name);

export const isWeights = (file) => /[._](data|bin)$/i.test(file.name);

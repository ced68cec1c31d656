// What a job can be made from. Each source can `inspect` itself, if at all, and `submit` itself.

import { post } from "./api.js";
import { tar } from "./tar.js";

const NAME_CHARACTERS = 200;
const TEXT = { "Content-Type": "text/plain" };

/** Pasted text, or a file, which goes as bytes because only the server knows its encodings. */
export const textSource = (body) => ({
  inspect: (target, signal) =>
    post("v1/dashboard/inspection", { body, headers: TEXT, query: { target }, signal }),
  submit: (query, headers) => post("v1/jobs", { body, headers: { ...TEXT, ...headers }, query }),
});

/** Only a worker has the TVM that finds a model's operators. */
export const modelSource = (file, weights, dimensions) => ({
  submit: (options, headers) =>
    post("v1/models", {
      body: weights.length ? tar([file, ...weights]) : file,
      headers: { "Content-Type": "application/octet-stream", ...headers },
      query: {
        ...options,
        file_name: file.name.slice(-NAME_CHARACTERS),
        input_shape: dimensions.shapes,
      },
    }),
});

/** The server says what to do with a model that is not ONNX. */
export const isModel = (file) => /\.(onnx|tflite|pt[2hl]?|torchscript)$/i.test(file.name);

export const isWeights = (file) => /[._](data|bin)$/i.test(file.name);

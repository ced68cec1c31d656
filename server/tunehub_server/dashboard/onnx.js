// Reads the names and shapes of an ONNX model's inputs, so that the form can ask for the open
// ones before a file of gigabytes is sent. It steps over the weights without reading them.

const WINDOW = 2 ** 20;
const LONGEST_HEAD = 20;
const FIXED_WIDTH = { 1: 8, 5: 4 };
// Field numbers in onnx.proto.
const [GRAPH, INPUT, NAME, SHAPE] = [7, 11, 1, [2, 1, 2]];
const [DIMENSION, DIMENSION_VALUE, DIMENSION_NAME] = [1, 1, 2];

/** The protobuf field that starts at `at`: its number, its integer, and where its content lies. */
function fieldAt(bytes, at) {
  function integer() {
    for (let value = 0, scale = 1; at < bytes.length; scale *= 128) {
      value += (bytes[at] & 127) * scale;
      if (bytes[at++] < 128) return value;
    }
    throw new RangeError("The file is cut off.");
  }
  const tag = integer();
  const [number, kind] = [Math.floor(tag / 8), tag % 8];
  if (!number || ![0, 1, 2, 5].includes(kind)) throw new RangeError("This is not protobuf.");
  const value = FIXED_WIDTH[kind] ?? integer();
  return { number, value, start: at, end: kind ? at + value : at };
}

async function partsOfFile(file, wanted) {
  const found = [];
  let [bytes, base] = [[], 0];
  for (let at = 0; at < file.size; ) {
    if (at + LONGEST_HEAD > base + bytes.length) {
      [bytes, base] = [new Uint8Array(await file.slice(at, at + WINDOW).arrayBuffer()), at];
    }
    const { number, start, end } = fieldAt(bytes, at - base);
    if (number === wanted) found.push(file.slice(base + start, base + end));
    at = base + end;
  }
  return found;
}

function fields(bytes, wanted) {
  const found = [];
  for (let at = 0; at < bytes.length; ) {
    const { number, value, start, end } = fieldAt(bytes, at);
    if (number === wanted) found.push({ value, bytes: bytes.subarray(start, end) });
    at = end;
  }
  return found;
}

const text = (bytes, number) => new TextDecoder().decode(fields(bytes, number)[0]?.bytes);

function dimension({ bytes }) {
  // Some exporters write 0 or -1 for an open dimension.
  const size = fields(bytes, DIMENSION_VALUE)[0]?.value;
  return size > 0 && size < 2 ** 31 ? size : text(bytes, DIMENSION_NAME);
}

async function input(part) {
  const bytes = new Uint8Array(await part.arrayBuffer());
  const shape = SHAPE.reduce((within, number) => within && fields(within, number)[0]?.bytes, bytes);
  return { name: text(bytes, NAME), shape: shape && fields(shape, DIMENSION).map(dimension) };
}

/** An open dimension is its name, which may be empty. There is no shape if the rank is open too. */
export async function inputsOf(file) {
  try {
    const [graph] = await partsOfFile(file, GRAPH);
    return await Promise.all((graph ? await partsOfFile(graph, INPUT) : []).map(input));
  } catch {
    return []; // The server says what is wrong with the file.
  }
}

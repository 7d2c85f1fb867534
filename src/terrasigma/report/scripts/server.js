// Calls to the local server, and a cache of the views that it sends.

const TYPES = { uint8: Uint8Array, uint32: Uint32Array, float32: Float32Array, float64: Float64Array };
const aligned = (bytes) => Math.ceil(bytes / 8) * 8;

export async function call(path, message = {}) {
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(message) };
  const response = await fetch(path, request).catch(() => {
    throw new Error("the server does not answer; run `terrasigma review` again, and open the address that it prints");
  });
  if (!response.ok) throw new Error(await response.text());
  const isJson = response.headers.get("Content-Type") === "application/json";
  return isJson ? response.json() : unpack(await response.arrayBuffer());
}

// The reverse of `pack` in review_page.py.
function unpack(buffer) {
  const length = new DataView(buffer).getUint32(0, true);
  const { arrays, ...unpacked } = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 8, length)));
  let offset = 8 + aligned(length);
  for (const [name, type, size] of arrays) {
    unpacked[name] = new TYPES[type](buffer, offset, size);
    offset += aligned(unpacked[name].byteLength);
  }
  return unpacked;
}

export class ViewCache {
  #views = new Map();
  #ahead = [];

  constructor(path, field, capacity = 12) {
    Object.assign(this, { path, field, capacity });
  }

  get(id) {
    const view = this.#views.get(id) ?? call(this.path, { [this.field]: id });
    view.catch(() => this.#views.delete(id));
    this.#views.delete(id);
    this.#views.set(id, view);
    if (this.#views.size > this.capacity) this.#views.delete(this.#views.keys().next().value);
    return view;
  }

  // One at a time: a browser has few connections, and a verdict must never wait for one.
  async prefetch(ids) {
    const isRunning = this.#ahead.length > 0;
    this.#ahead.splice(Number(isRunning), Infinity, ...ids);
    if (isRunning) return;
    for (; this.#ahead.length; this.#ahead.shift()) {
      // A failure is met again, and shown, when its view's turn comes.
      await this.get(this.#ahead[0]).catch(() => {});
    }
  }
}

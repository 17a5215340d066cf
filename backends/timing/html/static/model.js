// The profile, as data.py encodes it, and what is selected in it.

const NONE = -1;

async function unpack(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function decodeTable(columns, ticksPerNs) {
  const table = {};
  for (const [name, differences] of Object.entries(columns)) {
    const scale = name.endsWith("Ns") ? ticksPerNs : 1;
    const column = (table[name] = new Float64Array(differences.length));
    for (let i = 0, sum = 0; i < column.length; i++) column[i] = (sum += differences[i]) / scale;
    table.length = column.length;
  }
  return table;
}

/** An op is an instruction of the listing, an event one run of it, and a place a line with the calls that led to it. */
class Model {
  constructor(data) {
    Object.assign(this, data);
    const decode = (columns) => decodeTable(columns, data.ticksPerNs);
    for (const name of ["ops", "listing", "events", "path", "intervals", "places"]) this[name] = decode(data[name]);
    for (const memory of this.memories)
      Object.assign(memory, { tiles: decode(memory.tiles), live: decode(memory.live) });
    for (const file of this.files) file.lines = file.text.replace(/\n$/, "").split("\n");

    this.firstEvent = new Int32Array(this.ops.length).fill(NONE);
    this.nextEvent = new Int32Array(this.events.length);
    for (let event = this.events.length - 1; event >= 0; event--) {
      this.nextEvent[event] = this.firstEvent[this.events.op[event]];
      this.firstEvent[this.events.op[event]] = event;
    }
  }

  /** The last event of an op to start by a time; else its first, if it has one. */
  eventOf(op, time) {
    const starts = this.events.startNs;
    let best = this.firstEvent[op];
    for (let event = best; event !== NONE; event = this.nextEvent[event]) {
      if (starts[event] <= time && starts[event] >= starts[best]) best = event;
    }
    return best;
  }

  engineOf(event) {
    return this.engines.find((engine) => event < engine.laneEdges.at(-1));
  }

  /** A place, and then its callers. */
  calls(place) {
    const chain = [];
    for (; place !== NONE; place = this.places.caller[place]) chain.push(place);
    return chain;
  }

  placeName(place) {
    return `${this.files[this.places.file[place]].name}:${this.places.line[place]}`;
  }

  sourceAt(place) {
    return this.files[this.places.file[place]].lines[this.places.line[place] - 1]?.trim() ?? "";
  }

  /** For each file, a map from a line to the figures of its instructions and of those in the helpers that it calls. */
  timesByLine() {
    const { ops, places } = this;
    const own = Array.from({ length: places.length }, () => ({ criticalNs: 0, busyNs: 0, runs: 0 }));
    for (let op = 0; op < ops.length; op++) {
      const sums = own[ops.place[op]];
      sums.criticalNs += ops.criticalNs[op];
      sums.busyNs += ops.busyNs[op];
      sums.runs += ops.runs[op];
    }
    const files = this.files.map(() => new Map());
    own.forEach((figures, place) => {
      const lines = new Set(); // a recursive helper passes one line twice
      for (const call of figures.runs ? this.calls(place) : []) {
        const [file, line] = [files[places.file[call]], places.line[call]];
        if (!file.has(line)) file.set(line, { criticalNs: 0, busyNs: 0, runs: 0 });
        lines.add(file.get(line));
      }
      for (const sums of lines) for (const key in sums) sums[key] += figures[key];
    });
    return files;
  }
}

/** One of an op, a tile and a line. `kind` says which, and each of them has a `file` and a `line`. */
class Choice {
  constructor(model) {
    this.model = model;
    this.listeners = [];
    this.clear();
  }

  /** `origin` is the pane in which it was chosen, which need not scroll to it. */
  set(fields, origin) {
    const nothing = { kind: null, op: NONE, event: NONE, tile: NONE, memory: null, place: NONE, file: NONE, line: 0 };
    Object.assign(this, nothing, { marked: null, stretch: NONE }, fields);
    for (const listener of this.listeners) listener(origin);
  }

  clear() {
    this.set({});
  }

  at(place) {
    return { place, file: this.model.places.file[place], line: this.model.places.line[place] };
  }

  chooseOp(op, event, origin) {
    this.set({ kind: "op", op, event, ...this.at(this.model.ops.place[op]) }, origin);
  }

  chooseTile(memory, tile, origin) {
    this.set({ kind: "tile", memory, tile, ...this.at(memory.tiles.place[tile]) }, origin);
  }

  chooseLine(file, line, origin) {
    this.set({ kind: "line", file, line, marked: this.placesThrough(file, line) }, origin);
  }

  /** For each place, 1 if it is this line or is called from it. A caller comes before the places that it calls. */
  placesThrough(file, line) {
    const { places } = this.model;
    const through = new Uint8Array(places.length);
    for (let place = 0; place < places.length; place++) {
      through[place] = (places.file[place] === file && places.line[place] === line) || through[places.caller[place]];
    }
    return through;
  }
}

// The profile, decoded from the tables of data.py, and the current selection.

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

/** An op is an instruction, an event is one execution of an op, and a location is a source line with its callers. */
class Model {
  constructor(data) {
    Object.assign(this, data);
    const decode = (columns) => decodeTable(columns, data.ticksPerNs);
    for (const name of ["ops", "listing", "events", "path", "intervals", "locations"]) this[name] = decode(data[name]);
    for (const memory of this.memories)
      Object.assign(memory, { tiles: decode(memory.tiles), live: decode(memory.live) });
    for (const file of this.files) file.lines = file.text.replace(/\n$/, "").split("\n");

    this.firstEvent = new Int32Array(this.ops.length).fill(NONE);
    this.nextEvent = new Int32Array(this.events.length);
    for (let event = this.events.length - 1; event >= 0; event--) {
      this.nextEvent[event] = this.firstEvent[this.events.op[event]];
      this.firstEvent[this.events.op[event]] = event;
    }

    const { ops, locations } = this;
    this.timesByLocation = Array.from({ length: locations.length }, () => ({ criticalNs: 0, busyNs: 0, runs: 0 }));
    for (let op = 0; op < ops.length; op++) {
      const sums = this.timesByLocation[ops.location[op]];
      sums.criticalNs += ops.criticalNs[op];
      sums.busyNs += ops.busyNs[op];
      sums.runs += ops.runs[op];
    }
  }

  /** The op's last event that starts by a given time, or else its first event, if it has any. */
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

  liveAt({ live }, time) {
    return live.bytes[bisect(0, live.length, (i) => live.startNs[i] > time) - 1] ?? 0;
  }

  intervalName(interval) {
    const { skipped, trips, location, name } = this.intervals;
    if (!skipped[interval]) return this.texts[name[interval]];
    const count = trips[interval] ? plural(trips[interval], "more trip") : "part of a trip";
    return `${count} of the loop at ${this.locationName(location[interval])}`;
  }

  /** The call stack of a location, innermost first. */
  calls(location) {
    const chain = [];
    for (; location !== NONE; location = this.locations.caller[location]) chain.push(location);
    return chain;
  }

  locationName(location) {
    return `${this.files[this.locations.file[location]].name}:${this.locations.line[location]}`;
  }

  sourceAt(location) {
    return this.files[this.locations.file[location]].lines[this.locations.line[location] - 1]?.trim() ?? "";
  }

  /**
   * For each file, a map from a line to the figures of its instructions and of those in the helpers that it calls.
   * `ownNs` is the part of `criticalNs` without the helpers.
   */
  timesByLine() {
    const { locations } = this;
    const files = this.files.map(() => new Map());
    this.timesByLocation.forEach((figures, location) => {
      const lines = new Set(); // A recursive helper has the same line in its call stack twice.
      for (const call of figures.runs ? this.calls(location) : []) {
        const [file, line] = [files[locations.file[call]], locations.line[call]];
        if (!file.has(line)) file.set(line, { criticalNs: 0, busyNs: 0, runs: 0, ownNs: 0 });
        if (call === location) file.get(line).ownNs += figures.criticalNs;
        lines.add(file.get(line));
      }
      for (const sums of lines) for (const key in figures) sums[key] += figures[key];
    });
    return files;
  }
}

/** The selection. Its `kind` is "op", "tile", "line", "interval", or "peak" for the time of a memory's peak. */
class Choice {
  constructor(model) {
    this.model = model;
    this.listeners = [];
    this.clear();
  }

  /** `origin` is the pane in which it was chosen, which need not scroll to it. */
  set(fields, origin) {
    const nothing = { kind: null, op: NONE, event: NONE, segment: NONE, memory: null, tile: NONE, interval: NONE };
    Object.assign(this, nothing, { location: NONE, file: NONE, line: 0 }, fields);
    this.marked = this.kind === "line" ? this.locationsThrough(this.file, this.line) : null;
    for (const listener of this.listeners) listener(origin);
  }

  clear() {
    this.set({});
  }

  at(location) {
    return { location, file: this.model.locations.file[location], line: this.model.locations.line[location] };
  }

  chooseOp(op, event, origin, segment = NONE) {
    this.set({ kind: "op", op, event, segment, ...this.at(this.model.ops.location[op]) }, origin);
  }

  chooseTile(memory, tile, origin) {
    this.set({ kind: "tile", memory, tile, ...this.at(memory.tiles.location[tile]) }, origin);
  }

  choosePeak(memory) {
    this.set({ kind: "peak", memory });
  }

  /** Only a band of folded trips can be selected. */
  chooseInterval(interval, origin) {
    this.set({ kind: "interval", interval, ...this.at(this.model.intervals.location[interval]) }, origin);
  }

  chooseLine(file, line, origin) {
    this.set({ kind: "line", file, line }, origin);
  }

  /** Select a line, and remember the calls that led to it. */
  chooseLocation(location) {
    this.set({ kind: "line", ...this.at(location) });
  }

  /** A mask of the locations that are this line or are called from it. Callers are numbered before their callees. */
  locationsThrough(file, line) {
    const { locations } = this.model;
    const through = new Uint8Array(locations.length);
    for (let location = 0; location < locations.length; location++) {
      const isHere = locations.file[location] === file && locations.line[location] === line;
      through[location] = isHere || through[locations.caller[location]];
    }
    return through;
  }
}

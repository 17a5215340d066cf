// The tracks of the timeline. Each has a `weight` for its height, draws itself, and does its own hit testing.
// One whose items can be selected has `items()`, which gives their table and their rows [first, past) in it.
// The number of canvas calls that a track makes is bounded by its pixels, however many items are in view.

const DIMMED = 0.18;
const MIN_BOX = 3; // In pixels. A narrower item only shades its pixel column.
const MIN_LABELLED = 26;
const SHADES = 8;
const HIT_RADIUS = 3; // In pixels.
const CHARACTER_WIDTH = 6.1;

/** A label, cut to fit a width in pixels. */
function shortened(text, width) {
  const room = Math.floor(width / CHARACTER_WIDTH);
  return text.length > room ? `${text.slice(0, room - 1)}\u2026` : text;
}

function drawLabel({ context, colours }, text, x, width, middle) {
  context.fillStyle = colours["on-colour"];
  context.fillText(shortened(text, width - 6), x + 3, middle + 0.5);
}

/**
 * Draw the rows [first, past) of a table, which are in order and do not overlap.
 * `look.kind(i)` is an index into `look.styles`, each a [colour, opacity], or NONE to leave a row out.
 */
function drawSpans(scene, table, first, past, top, height, look) {
  const { context, axis } = scene;
  const width = Math.ceil(axis.width);
  const scale = axis.width / axis.span;
  const cover = look.styles.map(() => new Float32Array(width + 1));
  const { from, to } = table;
  for (let i = bisect(first, past, (k) => to[k] >= axis.from); i < past && from[i] <= axis.to; i++) {
    const kind = look.kind(i);
    if (kind === NONE) continue;
    const left = Math.max(0, (from[i] - axis.from) * scale);
    const right = Math.min(axis.width, (to[i] - axis.from) * scale);
    if (right - left < MIN_BOX) {
      for (let x = left | 0; x <= right; x++) cover[kind][x] += Math.min(right, x + 1) - Math.max(left, x) + 1e-6;
      continue;
    }
    [context.fillStyle, context.globalAlpha] = look.styles[kind];
    context.fillRect(axis.left + left, top, right - left - (look.label ? 0.6 : 0), height);
    if (look.label && right - left >= MIN_LABELLED && height >= 10) {
      drawLabel(scene, look.label(i), axis.left + left, right - left, top + height / 2);
    }
  }
  cover.forEach((columns, kind) => {
    const [colour, opacity] = look.styles[kind];
    const shade = (x) => Math.ceil(Math.min(1, columns[x]) * SHADES);
    context.fillStyle = colour;
    for (let x = 0, next; x < width; x = next) {
      const level = shade(x);
      for (next = x + 1; next < width && shade(next) === level;) next++;
      context.globalAlpha = opacity * (0.25 + (0.75 * level) / SHADES);
      if (level) context.fillRect(axis.left + x, top, next - x, height);
    }
  });
  context.globalAlpha = 1;
}

/** The row of [first, past) that is nearest to `x`, if it is within HIT_RADIUS. */
function spanAt(axis, table, first, past, x) {
  const after = bisect(first, past, (i) => axis.x(table.to[i]) >= x);
  const distance = (i) => Math.max(axis.x(table.from[i]) - x, x - axis.x(table.to[i]), 0);
  const near = [after, after - 1].filter((i) => i >= first && i < past && distance(i) <= HIT_RADIUS);
  return near.sort((a, b) => distance(a) - distance(b))[0] ?? NONE;
}

class PathTrack {
  name = "Critical path";
  about = "The chain of work and waits that sets the time, coloured by bound.";
  weight = 1;

  draw(scene) {
    const { path, bounds, texts } = scene.model;
    const styles = bounds.map((_, bound) => [scene.colours[`bound-${bound}`], 1]);
    const look = { styles, kind: (i) => path.bound[i], label: (i) => texts[path.what[i]] };
    drawSpans(scene, path, 0, path.length, this.top, this.height, look);
  }

  pick({ axis, model }, x) {
    const segment = spanAt(axis, model.path, 0, model.path.length, x);
    return segment === NONE ? null : { segment };
  }
}

class EngineTrack {
  constructor(engine) {
    Object.assign(this, { engine, core: engine.core, name: engine.name, note: `${percent(engine.busy)} busy` });
    this.about = `Busy for ${percent(engine.busy)} of the time.`;
    this.lanes = engine.laneEdges.length - 1;
    this.weight = Math.min(3, Math.max(1, this.lanes / 2));
  }

  items({ events }) {
    return [events, this.engine.laneEdges[0], this.engine.laneEdges.at(-1)];
  }

  /** [top, height] of the lane that holds an event. */
  laneOf(event) {
    const lane = this.engine.laneEdges.findLastIndex((edge) => edge <= event);
    return [this.top + (lane * this.height) / this.lanes, this.height / this.lanes];
  }

  draw(scene) {
    const { events, ops, texts } = scene.model;
    const { marked } = scene.selection;
    const colour = scene.colours[this.engine.id];
    const dimmed = (i) =>
      (scene.onlyCritical && !events.critical[i]) || (marked && !marked[ops.location[events.op[i]]]);
    const look = {
      styles: [
        [colour, DIMMED],
        [colour, 1],
      ],
      kind: (i) => (dimmed(i) ? 0 : 1),
      label: (i) => texts[ops.name[events.op[i]]],
    };
    const underline = {
      styles: [[scene.colours.critical, 1]],
      kind: (i) => (events.critical[i] && !dimmed(i) ? 0 : NONE),
    };
    for (let lane = 0; lane < this.lanes; lane++) {
      const [first, past] = this.engine.laneEdges.slice(lane);
      const [top, height] = this.laneOf(first);
      const line = Math.min(2, height / 4);
      drawSpans(scene, events, first, past, top, height - line, look);
      drawSpans(scene, events, first, past, top + height - line, line, underline);
    }
  }

  pick({ axis, model }, x, y) {
    const lane = clamp(Math.floor(((y - this.top) * this.lanes) / this.height), 0, this.lanes - 1);
    const event = spanAt(axis, model.events, this.engine.laneEdges[lane], this.engine.laneEdges[lane + 1], x);
    return event === NONE ? null : { event };
  }
}

const TILE_COLOURS = [
  0x8fb3f2, 0x86d3b4, 0xf2c57c, 0xc7a8f0, 0xeba6c6, 0x8ad0e3, 0xc3d37f, 0xf0a592, 0xa7a9ee, 0xcdb79a,
];

/** The memory map: a box for each tile, with low addresses at the bottom. Addresses that no tile takes are left out. */
class MapTrack {
  constructor(memory) {
    Object.assign(this, { memory, core: memory.core, name: memory.name, weight: memory.name === "SBUF" ? 3.4 : 1.8 });
    const { address, bytes, title, length } = memory.tiles;
    this.offsets = new Float64Array(length);
    let [end, unused] = [0, 0];
    for (const tile of [...address.keys()].sort((a, b) => address[a] - address[b])) {
      unused += Math.max(0, address[tile] - end);
      end = Math.max(end, address[tile] + bytes[tile]);
      this.offsets[tile] = address[tile] - unused;
    }
    this.used = end - unused;
    this.note = `spans ${size(this.used)}`;
    this.about = `Tiles by address. Only the ${size(this.used)} of a partition that they ever take are shown.`;
    const turns = new Map([...new Set(title)].map((text, turn) => [text, turn]));
    this.colours = Uint32Array.from(title, (text) => TILE_COLOURS[turns.get(text) % TILE_COLOURS.length]);
    this.canvas = document.createElement("canvas");
  }

  items() {
    return [this.memory.tiles, 0, this.memory.tiles.length];
  }

  /** A test of whether a tile belongs to the selection: to its line, to its group of tiles, or to its peak. */
  highlighted({ kind, marked, memory, tile: chosen }) {
    const { location, group, startNs, endNs } = this.memory.tiles;
    if (marked) return (tile) => marked[location[tile]];
    if (memory !== this.memory) return () => true;
    if (kind === "tile") return (tile) => group[tile] === group[chosen];
    return (tile) => startNs[tile] <= memory.peakNs && memory.peakNs < endNs[tile];
  }

  /** [top, height] of a tile. */
  rowsOf(tile) {
    const [scale, bytes] = [this.height / this.used, this.memory.tiles.bytes[tile]];
    return [this.top + this.height - (this.offsets[tile] + bytes) * scale, bytes * scale];
  }

  /** Tiles overlap in time and may be many, so they are painted into an image, pixel by pixel. */
  draw(scene) {
    const { context, axis, ratio, model } = scene;
    const { from, to, bytes, title, length } = this.memory.tiles;
    const isHighlighted = this.highlighted(scene.selection);
    const [width, height] = [Math.ceil(axis.width * ratio), Math.ceil(this.height * ratio)];
    const image = new ImageData(width, height);
    const pixels = new Uint32Array(image.data.buffer);
    const [across, up] = [width / axis.span, height / this.used];
    const labelled = [];
    for (let tile = 0; tile < length && from[tile] <= axis.to; tile++) {
      if (to[tile] < axis.from) continue;
      const left = clamp(Math.floor((from[tile] - axis.from) * across), 0, width - 1);
      const wide = clamp(Math.floor((to[tile] - axis.from) * across) - left, 1, width - left);
      const low = Math.min(height - 1, Math.floor(this.offsets[tile] * up));
      const tall = clamp(Math.floor((this.offsets[tile] + bytes[tile]) * up) - low, 1, height - low);
      const rgb = this.colours[tile];
      const opacity = isHighlighted(tile) ? 255 : 255 * DIMMED;
      const colour = (opacity << 24) | ((rgb & 0xff) << 16) | (rgb & 0xff00) | (rgb >> 16);
      for (let row = low + (tall > 3); row < low + tall; row++) {
        const start = (height - 1 - row) * width + left;
        for (let at = start + wide - (wide > 3) - 1; at >= start; at--) pixels[at] = colour;
      }
      if (opacity === 255 && wide >= MIN_LABELLED * ratio && tall >= 10 * ratio) labelled.push([tile, left, wide]);
    }
    Object.assign(this.canvas, { width, height }).getContext("2d").putImageData(image, 0, 0);
    context.drawImage(this.canvas, axis.left, this.top, width / ratio, height / ratio);
    for (const [tile, left, wide] of labelled) {
      const [top, tall] = this.rowsOf(tile);
      drawLabel(scene, model.texts[title[tile]], axis.left + left / ratio, wide / ratio, top + tall / 2);
    }
  }

  pick({ axis }, x, y) {
    const { from, to, length } = this.memory.tiles;
    let [best, least] = [NONE, HIT_RADIUS];
    for (let tile = 0; tile < length && axis.x(from[tile]) <= x + HIT_RADIUS; tile++) {
      if (axis.x(to[tile]) < x - HIT_RADIUS) continue;
      const [top, height] = this.rowsOf(tile);
      const distance = Math.max(axis.x(from[tile]) - x, x - axis.x(to[tile]), top - y, y - top - height, 0);
      if (distance <= least) [best, least] = [tile, distance];
    }
    return best === NONE ? null : { memory: this.memory, tile: best };
  }
}

/** The track of live bytes. Each pixel column shows the maximum over its time span. */
class LiveTrack {
  weight = 0.8;
  minor = true;
  about = "The bytes of a partition that are live.";

  constructor(memory) {
    Object.assign(this, { memory, core: memory.core, name: "live", note: `peak ${size(memory.peak)}` });
  }

  draw({ context, axis, colours }) {
    const { from, bytes, length } = this.memory.live;
    const bottom = this.top + this.height;
    let next = bisect(0, length, (i) => from[i] > axis.from);
    context.fillStyle = colours["bound-3"];
    for (let x = axis.left, start = x, shown = 0; x <= axis.left + axis.width; x++) {
      let most = bytes[next - 1] ?? 0;
      for (const end = axis.positionAt(x + 1); next < length && from[next] < end; next++)
        most = Math.max(most, bytes[next]);
      const height = x + 1 > axis.left + axis.width ? 0 : Math.ceil(this.height * Math.min(1, most / this.memory.peak));
      if (height === shown) continue;
      context.fillRect(start, bottom - shown, x - start, shown);
      [start, shown] = [x, height];
    }
  }

  pick({ axis }, x) {
    return { memory: this.memory, liveAt: axis.timeAt(axis.positionAt(x)) };
  }
}

// The canvas: the ruler, the tracks, and the selection over them.

const GUTTER = 132;
const RULER = 26;
const CORE_HEADING = 17;
const TRACK_GAP = 2;
const MAX_TRACK_HEIGHT = 34;
const ENLARGEMENT = 5;
const COLOUR_NAMES = "panel rule stripe ink muted accent critical on-colour bound-0 bound-1 bound-2 bound-3".split(" ");
const LABEL_FONT = '10px ui-monospace, Menlo, Consolas, "DejaVu Sans Mono", monospace';

class Timeline {
  constructor(model, selection) {
    Object.assign(this, {
      model,
      selection,
      axis: new Axis(model),
      onlyCritical: false,
      measuring: null,
      enlarged: null,
    });
    this.canvas = find("#timeline canvas");
    this.context = this.canvas.getContext("2d");
    const engines = model.engines.map((engine) => new EngineTrack(engine));
    const memories = model.memories.flatMap((memory) => [new MapTrack(memory), new LiveTrack(memory)]);
    this.tracks = [new PathTrack(), ...[...engines, ...memories].sort((a, b) => a.core - b.core)];
    this.readColours();
    this.layOut();
    new ResizeObserver(() => this.layOut()).observe(this.canvas);
    selection.listeners.push((origin) => {
      if (origin !== this) this.reveal();
      this.redraw();
    });
  }

  /** The style sheet's colours in the current theme. */
  readColours() {
    this.colours = {};
    for (const name of [...COLOUR_NAMES, ...this.model.engines.map((engine) => engine.id)]) {
      this.canvas.style.color = `var(--${name})`;
      this.colours[name] = getComputedStyle(this.canvas).color;
    }
  }

  layOut() {
    const { canvas, tracks, model } = this;
    [this.width, this.height, this.ratio] = [canvas.clientWidth, canvas.clientHeight, devicePixelRatio];
    Object.assign(canvas, { width: Math.round(this.width * this.ratio), height: Math.round(this.height * this.ratio) });
    Object.assign(this.axis, { left: GUTTER, width: Math.max(1, this.width - GUTTER - 10) });
    const heading = model.cores > 1 ? CORE_HEADING : 6;
    const room = this.height - RULER - model.cores * heading - (tracks.length + 2) * TRACK_GAP;
    const weight = (some) => some.reduce((sum, track) => sum + this.weightOf(track), 0);
    const unit = Math.min(MAX_TRACK_HEIGHT, room / weight(tracks));
    const maps = tracks.filter((track) => track instanceof MapTrack);
    const spare = (room - unit * weight(tracks)) / weight(maps);
    let top = RULER;
    tracks.forEach((track, index) => {
      track.startsCore = index > 0 && track.core !== tracks[index - 1].core;
      track.top = top += TRACK_GAP + (track.startsCore ? heading : 0);
      top += track.height = Math.max(2, Math.floor(this.weightOf(track) * (unit + (maps.includes(track) ? spare : 0))));
    });
    this.draw();
  }

  weightOf(track) {
    return track.weight * (track === this.enlarged ? ENLARGEMENT : 1);
  }

  /** Toggle whether a track is enlarged. */
  enlarge(track) {
    this.enlarged = track === this.enlarged ? null : track;
    this.layOut();
  }

  redraw() {
    this.frame ||= requestAnimationFrame(() => {
      this.frame = 0;
      this.draw();
    });
  }

  draw() {
    const { context, axis, colours } = this;
    context.setTransform(this.ratio, 0, 0, this.ratio, 0, 0);
    context.textBaseline = "middle";
    context.fillStyle = colours.panel;
    context.fillRect(0, 0, this.width, this.height);
    this.drawNames();
    context.save();
    context.beginPath();
    context.rect(axis.left, 0, axis.width, this.height);
    context.clip();
    context.font = LABEL_FONT;
    this.drawRuler();
    this.drawIntervals();
    for (const track of this.tracks) track.draw(this);
    this.drawSelection();
    context.restore();
    const [from, to] = [axis.timeAt(axis.from), axis.timeAt(axis.to)];
    const start = from ? ` from ${timestamp(from, axis.span / 100)}` : "";
    find("#range").textContent = duration(to - from) + start;
  }

  drawNames() {
    const { context, axis, colours } = this;
    const write = (text, x, y, font, colour, textAlign = "left") => {
      Object.assign(context, { font: `${font} system-ui, sans-serif`, fillStyle: colours[colour], textAlign });
      context.fillText(text, x, y);
    };
    for (const { name, note, top, height, startsCore, core, minor } of this.tracks) {
      context.fillStyle = colours.stripe;
      context.fillRect(axis.left, top, axis.width, height);
      if (startsCore && this.model.cores > 1) write(`Core ${core}`, 10, top - 8, "600 11px", "ink");
      write(note ?? "", GUTTER - 8, top + height / 2, "10px", "muted", "right");
      write(name, minor ? 18 : 10, top + height / 2, minor ? "10px" : "11px", minor ? "muted" : "ink");
    }
  }

  drawRuler() {
    const { context, axis, colours } = this;
    for (const { x, label } of axis.ticks()) {
      context.fillStyle = colours.rule;
      context.fillRect(Math.round(x), 9, 1, this.height);
      context.fillStyle = colours.muted;
      if (x + 4 + label.length * CHARACTER_WIDTH < axis.left + axis.width) context.fillText(label, x + 4, 16);
    }
    if (axis.span < axis.end) {
      context.fillStyle = colours.accent;
      context.fillRect(
        axis.left + ((axis.width - 4) * axis.from) / axis.end,
        1,
        4 + (axis.width * axis.span) / axis.end,
        3,
      );
    }
  }

  /** The launch, loop barriers and the trips that are left out stop all engines, so they lie behind all tracks. */
  drawIntervals() {
    const { context, axis, colours } = this;
    const { intervals, texts } = this.model;
    const styles = [
      [colours.muted, 0.12],
      [colours.accent, 0.16],
    ];
    drawSpans(this, intervals, 0, intervals.length, RULER, this.height, { styles, kind: (i) => intervals.skipped[i] });
    context.fillStyle = colours.muted;
    for (let i = 0; i < intervals.length; i++) {
      const left = Math.max(axis.left, axis.x(intervals.from[i]));
      const room = Math.min(axis.left + axis.width, axis.x(intervals.to[i])) - left;
      if (room < 14 || (i > 0 && !intervals.skipped[i])) continue; // The critical path labels the barriers.
      const [name, time] = [texts[intervals.name[i]], duration(intervals.endNs[i] - intervals.startNs[i])];
      const text = `${name}: ${time}`;
      const { top, height } = this.tracks[0];
      context.save();
      if ((text.length + 1) * CHARACTER_WIDTH < room) context.translate(left + 4, top + height / 2);
      else context.transform(0, 1, -1, 0, left + room / 2, top + 4); // Rotated by 90 degrees.
      context.fillText(text, 0, 0);
      context.restore();
    }
  }

  /** [left, top, width, height], clipped to slightly more than the view. */
  box(table, row, [top, height]) {
    const [left, right] = [table.from[row], table.to[row]].map((at) => clamp(this.axis.x(at), 0, this.width + 10));
    return [left, top, Math.max(1, right - left), Math.max(1, height)];
  }

  eventBox(event) {
    const engine = this.model.engineOf(event);
    return this.box(this.model.events, event, this.tracks.find((track) => track.engine === engine).laneOf(event));
  }

  tileBox(memory, tile) {
    return this.box(memory.tiles, tile, this.tracks.find((track) => track.memory === memory).rowsOf(tile));
  }

  drawSelection() {
    const { context, axis, model } = this;
    const { event, memory, tile } = this.selection;
    Object.assign(context, { strokeStyle: this.colours.ink, fillStyle: this.colours.ink, lineWidth: 1.5 });
    if (memory) context.strokeRect(...this.tileBox(memory, tile));
    if (event !== NONE) {
      const [left, top, , height] = this.eventBox(event);
      context.strokeRect(...this.eventBox(event));
      const releaser = model.events.releasedBy[event];
      const cause = releaser === NONE ? NONE : model.eventOf(releaser, model.events.startNs[event]);
      if (cause !== NONE) {
        const [x, y, wide, tall] = this.eventBox(cause);
        const [start, end] = [
          [x + wide, y + tall / 2],
          [left, top + height / 2],
        ];
        context.stroke(new Path2D(`M${start} C${start[0] + 14},${start[1]} ${end[0] - 20},${end[1]} ${end}`));
        context.fill(new Path2D(`M${end} l-6,-3.5 v7 z`));
      }
    }
    if (this.measuring) {
      const [from, to] = this.measuring;
      Object.assign(context, { fillStyle: this.colours.accent, globalAlpha: 0.2 });
      context.fillRect(axis.x(from), 0, axis.x(to) - axis.x(from), this.height);
    }
  }

  /** The item under a point: a track's name, an event, a segment of the path, a tile, live bytes or an interval. */
  pick(x, y) {
    const track = this.tracks.find(({ top, height }) => y >= top - 1 && y <= top + height + 1);
    if (x < this.axis.left) return track ? { track } : null;
    const { intervals } = this.model;
    const interval = spanAt(this.axis, intervals, 0, intervals.length, x);
    return track?.pick(this, x, y) ?? (interval === NONE ? null : { interval });
  }

  /** The [from, to] of each selected item. */
  selectedSpans() {
    const { event, memory, tile, marked } = this.selection;
    const { events, ops } = this.model;
    if (memory) return [[memory.tiles.from[tile], memory.tiles.to[tile]]];
    const chosen = marked ? [...events.op.keys()].filter((i) => marked[ops.location[events.op[i]]]) : [event];
    return chosen.filter((i) => i !== NONE).map((i) => [events.from[i], events.to[i]]);
  }

  /** Move the view by the smallest amount that makes the selection visible. */
  reveal() {
    const { axis } = this;
    const spans = this.selectedSpans();
    if (!spans.length) return;
    const [from, to] = spans.reduce((first, span) => (span[0] < first[0] ? span : first));
    const tooSmall = this.selection.kind === "op" && axis.x(to) - axis.x(from) < MIN_BOX;
    if (!tooSmall && spans.some(([start, end]) => end > axis.from && start < axis.to)) return;
    const span = tooSmall ? Math.max(MIN_SPAN_NS, 40 * (to - from)) : axis.span;
    axis.show(from - 0.4 * span, from + 0.6 * span);
  }

  zoomToSelection() {
    const spans = this.selectedSpans();
    if (!spans.length) return;
    const [from, to] = spans.reduce((all, span) => [Math.min(all[0], span[0]), Math.max(all[1], span[1])]);
    const margin = (to - from) * (spans.length > 1 ? 0.05 : 2);
    this.axis.show(from - margin, to + margin);
  }
}

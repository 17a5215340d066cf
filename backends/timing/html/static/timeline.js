// The canvas: the ruler, the tracks, and the selection over them.

const GUTTER = 148;
const RULER = 22;
const CORE_HEADING = 14;
const TRACK_GAP = 2;
const MIN_TRACK_HEIGHT = 12; // That of a track's name. If the tracks do not fit, they scroll.
const MAX_TRACK_HEIGHT = 34;
const ENLARGED_SHARE = 0.5; // An enlarged track takes at least this much of the visible height.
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
    this.stage = find("#stage");
    this.canvas = find("#stage canvas");
    this.context = this.canvas.getContext("2d");
    const engines = model.engines.map((engine) => new EngineTrack(engine));
    const memories = model.memories.flatMap((memory) => [new MapTrack(memory), new LiveTrack(memory)]);
    this.tracks = [new PathTrack(), ...[...engines, ...memories].sort((a, b) => a.core - b.core)];
    this.tracks.forEach((track, index) => this.addName(track, this.tracks[index - 1]));
    this.readColours();
    this.layOut();
    new ResizeObserver(() => this.layOut()).observe(this.stage, { box: "border-box" });
    this.stage.addEventListener("scroll", () => this.redraw());
    selection.listeners.push((origin) => {
      if (origin !== this) this.reveal();
      this.redraw();
    });
  }

  /** A track's name is a button that enlarges it. The first track of each of two cores also gets a heading. */
  addName(track, above) {
    track.startsCore = above !== undefined && track.core !== above.core;
    if (track.startsCore && this.model.cores > 1)
      this.stage.append((track.heading = element("div.core", `Core ${track.core}`)));
    const label = [element("span", track.name), " ", element("small", track.note ?? "")];
    track.button = element(`button.track${track.minor ? ".minor" : ""}`, ...label);
    track.button.title = `${track.about} Click to enlarge it.`;
    track.button.onclick = () => this.enlarge(track);
    this.stage.append(track.button);
  }

  /** Follow the toolbar's checkboxes. Folding keeps the times that are in view. */
  applyOptions() {
    const { axis } = this;
    this.onlyCritical = find("#only-critical").checked;
    if (axis.folded !== find("#fold").checked) {
      const view = axis.timesInView();
      axis.fold(!axis.folded);
      axis.showTimes(...view);
      this.measuring = null;
    }
    this.redraw();
  }

  /** The style sheet's colours in the current theme. */
  readColours() {
    this.colours = {};
    for (const name of [...COLOUR_NAMES, ...this.model.engines.map((engine) => engine.id)]) {
      this.canvas.style.color = `var(--${name})`;
      this.colours[name] = getComputedStyle(this.canvas).color;
    }
    this.redraw();
  }

  /** The height of each track: its weight's share of the room, but no less than its name needs. */
  heightsIn(room) {
    const { tracks, enlarged } = this;
    const least = (track) => (track === enlarged ? ENLARGED_SHARE * this.stage.clientHeight : MIN_TRACK_HEIGHT);
    const mayGrow = (track) => (enlarged ? track === enlarged : track instanceof MapTrack);
    const heights = (unit) =>
      tracks.map((track) => {
        const height = track.weight * (mayGrow(track) ? unit : Math.min(unit, MAX_TRACK_HEIGHT));
        return Math.floor(Math.max(least(track), height));
      });
    return heights(bisect(1, Math.max(1, room), (unit) => heights(unit).reduce((sum, each) => sum + each) > room) - 1);
  }

  layOut() {
    const { canvas, stage, tracks, model } = this;
    const heading = model.cores > 1 ? CORE_HEADING : 4;
    const heights = this.heightsIn(
      stage.clientHeight - RULER - model.cores * heading - (tracks.length + 1) * TRACK_GAP,
    );
    const place = (node, top, height) =>
      node && Object.assign(node.style, { top: `${top}px`, height: `${height}px`, width: `${GUTTER}px` });
    let bottom = RULER;
    tracks.forEach((track, index) => {
      track.top = bottom + TRACK_GAP + (track.startsCore ? heading : 0);
      bottom = track.top + (track.height = heights[index]);
      place(track.heading, track.top - heading, heading);
      place(track.button, track.top, track.height);
      track.button.ariaPressed = track === this.enlarged;
    });
    this.height = Math.max(stage.clientHeight, bottom + TRACK_GAP);
    canvas.style.height = `${this.height}px`;
    [this.width, this.ratio] = [stage.clientWidth, devicePixelRatio];
    Object.assign(canvas, { width: Math.round(this.width * this.ratio), height: Math.round(this.height * this.ratio) });
    Object.assign(this.axis, { left: GUTTER, width: Math.max(1, this.width - GUTTER - 10) });
    this.draw();
  }

  /** Toggle whether a track is enlarged. */
  enlarge(track) {
    this.enlarged = track === this.enlarged ? null : track;
    this.layOut();
    if (track) this.scrollToTrack(track);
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
    context.fillStyle = colours.stripe;
    for (const { top, height } of this.tracks) context.fillRect(axis.left, top, axis.width, height);
    context.save();
    context.beginPath();
    context.rect(axis.left, 0, axis.width, this.height);
    context.clip();
    context.font = LABEL_FONT;
    const ticks = axis.ticks();
    context.fillStyle = colours.rule;
    for (const { x } of ticks) context.fillRect(Math.round(x), 0, 1, this.height);
    this.drawIntervals();
    for (const track of this.tracks) track.draw(this);
    this.labelIntervals();
    this.drawRuler(ticks);
    this.drawSelection();
    context.restore();
    const [from, to] = axis.timesInView();
    const start = from ? ` from ${timestamp(from, axis.span / 100)}` : "";
    find("#range").textContent = duration(to - from) + start;
  }

  /** The ruler stays at the top when the tracks scroll. */
  drawRuler(ticks) {
    const { context, axis, colours } = this;
    const top = this.stage.scrollTop;
    context.fillStyle = colours.panel;
    context.fillRect(0, top, this.width, RULER);
    for (const { x, label } of ticks) {
      context.fillStyle = colours.rule;
      context.fillRect(Math.round(x), top + 8, 1, RULER - 8);
      context.fillStyle = colours.muted;
      if (x + 4 + label.length * CHARACTER_WIDTH < axis.left + axis.width) context.fillText(label, x + 4, top + 14);
    }
    if (axis.span < axis.end) {
      context.fillStyle = colours.accent;
      const left = axis.left + ((axis.width - 4) * axis.from) / axis.end;
      context.fillRect(left, top + 1, 4 + (axis.width * axis.span) / axis.end, 3);
    }
  }

  /** The launch, loop barriers and the trips that are left out stop all engines, so they lie behind all tracks. */
  drawIntervals() {
    const { colours } = this;
    const { intervals } = this.model;
    const styles = [
      [colours.muted, 0.12],
      [colours.accent, 0.16],
    ];
    drawSpans(this, intervals, 0, intervals.length, RULER, this.height, { styles, kind: (i) => intervals.skipped[i] });
  }

  /** Name the launch and the folded trips, over the tiles that live through them. The path names the barriers. */
  labelIntervals() {
    const { context, axis, colours, model, stage } = this;
    const { intervals } = model;
    const top = stage.scrollTop + RULER + TRACK_GAP;
    for (let i = 0; i < intervals.length; i++) {
      const left = Math.max(axis.left, axis.x(intervals.from[i]));
      const room = Math.min(axis.left + axis.width, axis.x(intervals.to[i])) - left;
      if (room < 12 || (i > 0 && !intervals.skipped[i])) continue;
      let text = `${model.intervalName(i)}: ${duration(intervals.endNs[i] - intervals.startNs[i])}`;
      context.save();
      if ((text.length + 1) * CHARACTER_WIDTH < room) context.translate(left + 4, top + 7);
      else {
        context.transform(0, 1, -1, 0, left + room / 2, top + 2); // Rotated by 90 degrees.
        text = shortened(text.replace(" of the loop at", ","), stage.clientHeight - RULER - 8);
      }
      Object.assign(context, { fillStyle: colours.panel, globalAlpha: 0.8 });
      context.fillRect(-2, -6, text.length * CHARACTER_WIDTH + 4, 12);
      Object.assign(context, { fillStyle: colours.ink, globalAlpha: 1 });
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
    const { kind, event, memory, tile, interval } = this.selection;
    Object.assign(context, { strokeStyle: this.colours.ink, fillStyle: this.colours.ink, lineWidth: 1.5 });
    if (kind === "tile") context.strokeRect(...this.tileBox(memory, tile));
    if (kind === "peak") context.fillRect(axis.x(axis.positionOf(memory.peakNs)), RULER, 1, this.height);
    if (kind === "interval")
      context.strokeRect(...this.box(model.intervals, interval, [RULER, this.height - RULER - 1]));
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

  /** The item under a point: an event, a segment of the path, a tile, live bytes or an interval. */
  pick(x, y) {
    const track = this.tracks.find(({ top, height }) => y >= top - 1 && y <= top + height + 1);
    if (x < this.axis.left) return null;
    const { intervals } = this.model;
    const interval = spanAt(this.axis, intervals, 0, intervals.length, x);
    return track?.pick(this, x, y) ?? (interval === NONE ? null : { interval });
  }

  /** The [from, to] of each selected item. */
  selectedSpans() {
    const { kind, event, memory, tile, interval, marked } = this.selection;
    const { events, ops, intervals } = this.model;
    if (kind === "tile") return [[memory.tiles.from[tile], memory.tiles.to[tile]]];
    if (kind === "peak") return [[0, 1].map((after) => this.axis.positionOf(memory.peakNs + after))];
    if (kind === "interval") return [[intervals.from[interval], intervals.to[interval]]];
    const chosen = marked ? [...events.op.keys()].filter((i) => marked[ops.location[events.op[i]]]) : [event];
    return chosen.filter((i) => i !== NONE).map((i) => [events.from[i], events.to[i]]);
  }

  /** The track that holds the selected instruction or tile, if any does. */
  selectedTrack() {
    const { event, memory } = this.selection;
    const engine = event !== NONE && this.model.engineOf(event);
    return this.tracks.find((track) => track.engine === engine || track.memory === memory);
  }

  /** Scroll the tracks, and not the page, so that one is in view. */
  scrollToTrack({ top, height }) {
    const { stage } = this;
    stage.scrollTop = clamp(stage.scrollTop, Math.min(top - RULER, top + height - stage.clientHeight), top - RULER);
  }

  /** Move the view by the smallest amount that makes the selection visible. */
  reveal() {
    const { axis } = this;
    const spans = this.selectedSpans();
    if (!spans.length) return;
    if (this.selectedTrack()) this.scrollToTrack(this.selectedTrack());
    const [from, to] = spans.reduce((first, span) => (span[0] < first[0] ? span : first));
    const tooSmall = ["op", "tile"].includes(this.selection.kind) && axis.x(to) - axis.x(from) < MIN_BOX;
    if (!tooSmall && spans.some(([start, end]) => end > axis.from && start < axis.to)) return;
    const span = tooSmall ? Math.max(MIN_SPAN_NS, 40 * (to - from)) : axis.span;
    axis.show(from - 0.4 * span, from + 0.6 * span);
  }

  zoomToSelection() {
    const spans = this.selectedSpans();
    if (!spans.length) return;
    const [from, to] = spans.reduce((all, span) => [Math.min(all[0], span[0]), Math.max(all[1], span[1])]);
    const margin = this.selection.kind === "peak" ? this.axis.end / 50 : (to - from) * (spans.length > 1 ? 0.05 : 2);
    this.axis.show(from - margin, to + margin);
  }
}

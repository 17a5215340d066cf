// The time axis. It maps a time to a position, and folds the loop trips that are not shown into narrow bands.

const FOLDED_SHARE = 0.15; // The width that the folds share, as a fraction of the drawn time.
const MIN_SPAN_NS = 10;
const TICK_SPACING = 110;

class Axis {
  constructor(model) {
    this.model = model;
    this.left = 0;
    this.width = 1;
    this.fold(true);
    this.show(0, this.end);
  }

  /** Build the piecewise linear map from `times` to `positions`, and compute the position of every item. */
  fold(folded) {
    const { events, path, intervals, memories, timeNs } = this.model;
    const skipped = [...intervals.skipped.keys()].filter((i) => intervals.skipped[i]);
    const length = (i) => intervals.endNs[i] - intervals.startNs[i];
    const omitted = skipped.reduce((sum, i) => sum + length(i), 0);
    // Each fold gets an equal part, but one that stands for much of the time gets more.
    const band = (i) => FOLDED_SHARE * (timeNs - omitted) * Math.max(1 / skipped.length, length(i) / omitted);
    this.canFold = skipped.some((i) => length(i) > band(i));
    this.folded = folded;
    this.times = [0];
    this.positions = [0];
    const extend = (time, most) => {
      if (time <= this.times.at(-1)) return;
      this.positions.push(this.positions.at(-1) + Math.min(most, time - this.times.at(-1)));
      this.times.push(time);
    };
    for (const i of folded ? skipped : []) {
      extend(intervals.startNs[i], Infinity);
      extend(intervals.endNs[i], band(i));
    }
    extend(timeNs, Infinity);
    for (const table of [events, path, intervals, ...memories.flatMap(({ tiles, live }) => [tiles, live])]) {
      table.from = table.startNs.map((time) => this.positionOf(time));
      table.to = table.endNs?.map((time) => this.positionOf(time));
    }
    this.end = this.positions.at(-1);
  }

  static interpolate(value, from, to) {
    const i = bisect(1, from.length - 1, (k) => from[k] > value);
    return to[i - 1] + ((value - from[i - 1]) * (to[i] - to[i - 1])) / (from[i] - from[i - 1]);
  }

  positionOf(time) {
    return Axis.interpolate(time, this.times, this.positions);
  }

  timeAt(position) {
    return Axis.interpolate(position, this.positions, this.times);
  }

  show(from, to) {
    this.span = clamp(to - from, MIN_SPAN_NS, this.end);
    this.from = clamp(from, 0, this.end - this.span);
    this.to = this.from + this.span;
  }

  timesInView() {
    return [this.timeAt(this.from), this.timeAt(this.to)];
  }

  showTimes(start, end) {
    this.show(this.positionOf(start), this.positionOf(end));
  }

  /** Widen the view by a factor, and keep the position under `x` where it is. */
  zoom(factor, x = this.left + this.width / 2) {
    const span = clamp(this.span * factor, MIN_SPAN_NS, this.end);
    const from = this.positionAt(x) - (span * (x - this.left)) / this.width;
    this.show(from, from + span);
  }

  pan(pixels) {
    const shift = (pixels * this.span) / this.width;
    this.show(this.from + shift, this.to + shift);
  }

  x(position) {
    return this.left + ((position - this.from) * this.width) / this.span;
  }

  positionAt(x) {
    return this.from + ((x - this.left) * this.span) / this.width;
  }

  /** The tick marks in view, as {x, label}: round times, and the end of each fold. */
  ticks() {
    const rough = (this.span * TICK_SPACING) / this.width;
    const power = 10 ** Math.floor(Math.log10(rough));
    const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
    const [first, last] = this.timesInView();
    const ticks = [];
    const add = (time, precision) => {
      const x = this.x(this.positionOf(time));
      if (!ticks.length || x - ticks.at(-1).x > 0.9 * TICK_SPACING)
        ticks.push({ x, label: time ? timestamp(time, precision) : "0" });
    };
    for (let i = 1; i < this.times.length; i++) {
      const [start, end] = [this.times[i - 1], this.times[i]];
      if (this.positions[i] - this.positions[i - 1] < 0.999 * (end - start)) continue;
      if (i > 1 && start >= first && start <= last) add(start, step / 10);
      for (let n = Math.ceil(Math.max(start, first) / step); n * step <= Math.min(end, last); n++) add(n * step, step);
    }
    return ticks;
  }
}

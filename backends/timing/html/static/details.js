// The details pane, which describes the selection, and the tooltip, which describes the item under the pointer.

const HINT =
  "Click an instruction, a tile or a line of source to see it in every pane. Scroll to zoom, and drag to pan. " +
  "Instructions on the critical path are underlined in red. Press ? for the keys.";

/** A button that main.js follows, by its data attributes. */
function link(text, target) {
  const made = element("button.link", text);
  Object.assign(made.dataset, target);
  return made;
}

class Details {
  constructor(model, selection, timesByLine) {
    Object.assign(this, { model, selection, timesByLine, box: find("#details"), tooltip: find("#tooltip") });
    selection.listeners.push(() => this.show());
    this.show();
  }

  // Each `about` method returns a title, a list of facts and an optional source location.

  aboutWait(event) {
    const { model } = this;
    const { events, ops, texts } = model;
    const [cause, op] = [`waited for ${texts[events.waitedFor[event]]}`, events.releasedBy[event]];
    if (op === NONE) return cause;
    const name = `${texts[ops.name[op]]} at ${model.locationName(ops.location[op])}`;
    return element("span", `${cause}: `, link(name, { op, event: model.eventOf(op, events.startNs[event]) }));
  }

  aboutOp(op, event) {
    const { ops, events, texts, streams, cores } = this.model;
    const [name, runs] = [texts[ops.name[op]], ops.runs[op]];
    const facts = [];
    let title = `${name} on ${streams[ops.stream[op]]}`;
    if (event !== NONE) {
      const engine = this.model.engineOf(event);
      const [start, end, done] = [events.startNs[event], events.endNs[event], events.doneNs[event]];
      title = `${name} on ${engine.name}${cores > 1 ? `, core ${engine.core}` : ""}`;
      facts.push(`busy ${duration(end - start)} from ${timestamp(start)}`, `result after ${duration(done - start)}`);
      if (events.waitedFor[event]) facts.push(this.aboutWait(event));
    }
    if (runs !== 1) facts.push(plural(runs, "run"));
    if (ops.criticalNs[op])
      facts.push(`${duration(ops.criticalNs[op])} on the critical path${runs > 1 ? " in all" : ""}`);
    if (ops.region[op]) facts.push(`in ${texts[ops.region[op]]}`);
    return { title, facts, location: ops.location[op] };
  }

  aboutTile(memory, tile) {
    const { tiles, name, title } = memory;
    const [start, end] = [tiles.startNs[tile], tiles.endNs[tile]];
    const facts = [
      `${size(tiles.bytes[tile])} a partition at ${name} p${tiles.partition[tile]}+0x${tiles.address[tile].toString(16)}`,
      `live for ${duration(end - start)} from ${timestamp(start)}`,
      `${title} holds ${size(this.model.liveAt(memory, start))} when it starts`,
    ];
    return { title: this.model.texts[tiles.title[tile]], facts, location: tiles.location[tile] };
  }

  aboutPeak({ title, peak, peakNs, capacity }) {
    const facts = [`${size(peak)} of ${size(capacity)} a partition`, `at ${timestamp(peakNs)}`];
    return { title: `The peak of ${title}`, facts: [...facts, "the tiles that are live then are highlighted"] };
  }

  aboutLive(memory, time) {
    const { intervals } = this.model;
    const interval = bisect(0, intervals.length, (i) => intervals.endNs[i] > time);
    const facts = [`of ${size(memory.capacity)} a partition, at ${timestamp(time)}`];
    const live = `${size(this.model.liveAt(memory, time))} live`;
    if (!(intervals.skipped[interval] && intervals.startNs[interval] <= time)) return { title: live, facts };
    return { title: `${live} across trips`, facts: [...facts, "Each trip adds its own tiles, as in the drawn trips."] };
  }

  /** The figures of a line. If a link chose it, `location` is one chain of calls to it, as in the summary. */
  aboutLine(file, line, location) {
    const { model } = this;
    const { runs, busyNs, criticalNs, ownNs } = this.timesByLine[file].get(line) ?? {};
    const title = `${model.files[file].name}:${line}`;
    if (!runs) return { title, facts: ["runs no instructions"], location };
    const here = location === NONE ? ownNs : model.timesByLocation[location].criticalNs;
    const parts = [
      [here, `in its own instructions${here < ownNs ? " in this call" : ""}`],
      [ownNs - here, "in other calls"],
      [criticalNs - ownNs, "in the functions that it calls"],
    ].filter(([time]) => time > 1e-9 * criticalNs);
    const share = (time) => percent(time / model.timeNs);
    const split = here < criticalNs ? `: ${parts.map(([time, where]) => `${share(time)} ${where}`).join(", ")}` : "";
    const critical = `${duration(criticalNs)} on the critical path (${share(criticalNs)}${split})`;
    return {
      title,
      facts: [`runs ${plural(runs, "instruction")}`, `busy for ${duration(busyNs)}`, critical],
      location,
    };
  }

  aboutInterval(interval) {
    const { intervals } = this.model;
    const [start, end] = [intervals.startNs[interval], intervals.endNs[interval]];
    const facts = [
      `${duration(end - start)} from ${timestamp(start)}`,
      `${percent((end - start) / this.model.timeNs)} of the time`,
    ];
    if (intervals.skipped[interval]) facts.push("not drawn, but counted in every figure");
    return { title: this.model.intervalName(interval), facts, location: intervals.location[interval] };
  }

  aboutSegment(segment) {
    const { path, ops, texts, bounds } = this.model;
    const [op, time] = [path.op[segment], path.endNs[segment] - path.startNs[segment]];
    const fact = `${duration(time)} of ${bounds[path.bound[segment]]}, at ${texts[ops.name[op]]}`;
    return { title: texts[path.what[segment]], facts: [fact], location: ops.location[op] };
  }

  aboutHit(hit) {
    if ("event" in hit) return this.aboutOp(this.model.events.op[hit.event], hit.event);
    if ("tile" in hit) return this.aboutTile(hit.memory, hit.tile);
    if ("measured" in hit) return { title: duration(hit.measured), facts: [] };
    if ("liveAt" in hit) return this.aboutLive(hit.memory, hit.liveAt);
    return "interval" in hit ? this.aboutInterval(hit.interval) : this.aboutSegment(hit.segment);
  }

  aboutSelection() {
    const { kind, op, event, segment, memory, tile, interval, file, line, location } = this.selection;
    if (kind === "line") return this.aboutLine(file, line, location);
    if (kind === "tile") return this.aboutTile(memory, tile);
    if (kind === "peak") return this.aboutPeak(memory);
    if (kind === "interval") return this.aboutInterval(interval);
    const about = this.aboutOp(op, event);
    if (segment !== NONE) about.facts.push(`the path's time here goes to ${this.aboutSegment(segment).title}`);
    return about;
  }

  show() {
    const { model, box } = this;
    if (box.contains(document.activeElement)) box.focus(); // The link that has the focus is about to be removed.
    if (!this.selection.kind) return box.replaceChildren(element("span.muted", HINT));
    const { title, facts, location = NONE } = this.aboutSelection();
    const links = model
      .calls(location)
      .map((call, depth) => [
        depth ? " \u00b7 called from " : " \u00b7 at ",
        link(model.locationName(call), { location: call }),
      ])
      .slice(this.selection.kind === "line" ? 1 : 0) // A line is its own title.
      .flat();
    box.replaceChildren(element("b", title), ...facts.flatMap((fact) => [" \u00b7 ", fact]), ...links);
  }

  hover(hit, pointer) {
    const { model, tooltip } = this;
    tooltip.hidden = !hit;
    if (!hit) return;
    const { title, facts, location = NONE } = this.aboutHit(hit);
    const source =
      location === NONE
        ? []
        : [element("small", model.locationName(location)), element("code", model.sourceAt(location).slice(0, 200))];
    const lines = facts.map((fact) => element("span", fact.textContent ?? fact));
    tooltip.replaceChildren(element("b", title), ...lines, ...source);
    tooltip.style.left = `${clamp(pointer.clientX + 14, 0, innerWidth - tooltip.offsetWidth - 8)}px`;
    tooltip.style.top = `${clamp(pointer.clientY + 18, 0, innerHeight - tooltip.offsetHeight - 8)}px`;
  }
}

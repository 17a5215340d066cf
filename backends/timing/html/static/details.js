// The details pane, which describes the selection, and the tooltip, which describes the item under the pointer.

const HINT =
  "Click an instruction, a tile or a line of source to see it in every pane. Scroll to zoom, and drag to pan.";
const LEGEND = "Instructions on the critical path are underlined in red.";

class Details {
  constructor(model, selection, timesByLine) {
    Object.assign(this, { model, selection, timesByLine, box: find("#details"), tooltip: find("#tooltip") });
    selection.listeners.push(() => this.show());
    this.show();
  }

  // Each `about` method returns a title, a list of facts and an optional source location.

  aboutOp(op, event) {
    const { ops, events, texts, streams, cores } = this.model;
    const [name, runs] = [texts[ops.name[op]], ops.runs[op]];
    const facts = [];
    let title = `${name} on ${streams[ops.stream[op]]}`;
    if (event !== NONE) {
      const engine = this.model.engineOf(event);
      const [start, end, done] = [events.startNs[event], events.endNs[event], events.doneNs[event]];
      title = `${name} on ${engine.name}${cores > 1 ? `, core ${engine.core}` : ""}`;
      facts.push(`${duration(end - start)} from ${timestamp(start)}`, `done after ${duration(done - start)}`);
      if (events.waitedFor[event]) facts.push(`waited for ${texts[events.waitedFor[event]]}`);
    }
    if (runs !== 1) facts.push(`${counted(runs)} runs`);
    if (ops.criticalNs[op]) facts.push(`${duration(ops.criticalNs[op])} on the critical path`);
    if (ops.region[op]) facts.push(`in ${texts[ops.region[op]]}`);
    return { title, facts, location: ops.location[op] };
  }

  aboutTile({ tiles, name }, tile) {
    const address = `${name} p${tiles.partition[tile]}+0x${tiles.address[tile].toString(16)}`;
    const life = `live for ${duration(tiles.endNs[tile] - tiles.startNs[tile])} from ${timestamp(tiles.startNs[tile])}`;
    const facts = [`${size(tiles.bytes[tile])} a partition at ${address}`, life];
    return { title: this.model.texts[tiles.title[tile]], facts, location: tiles.location[tile] };
  }

  aboutLine(file, line) {
    const { runs, busyNs, criticalNs } = this.timesByLine[file].get(line) ?? {};
    const title = `${this.model.files[file].name}:${line}`;
    if (!runs) return { title, facts: ["runs no instructions"] };
    const critical = `${duration(criticalNs)} on the critical path (${percent(criticalNs / this.model.timeNs)})`;
    return {
      title,
      facts: [`runs ${counted(runs)} instruction${runs > 1 ? "s" : ""}`, `busy for ${duration(busyNs)}`, critical],
    };
  }

  aboutHit(hit) {
    const { events, path, intervals, ops, texts, bounds } = this.model;
    const length = (table, row) => duration(table.endNs[row] - table.startNs[row]);
    if ("event" in hit) return this.aboutOp(events.op[hit.event], hit.event);
    if ("tile" in hit) return this.aboutTile(hit.memory, hit.tile);
    if ("track" in hit) return { title: hit.track.name, facts: [hit.track.about, "Click to enlarge it."] };
    if ("measured" in hit) return { title: duration(hit.measured), facts: [] };
    if ("live" in hit)
      return { title: `${size(hit.live)} live`, facts: [`of ${size(hit.memory.capacity)} a partition`] };
    if ("interval" in hit)
      return { title: texts[intervals.name[hit.interval]], facts: [length(intervals, hit.interval)] };
    const op = path.op[hit.segment];
    const fact = `${length(path, hit.segment)} of ${bounds[path.bound[hit.segment]]}, at ${texts[ops.name[op]]}`;
    return { title: texts[path.what[hit.segment]], facts: [fact], location: ops.location[op] };
  }

  aboutSelection() {
    const { kind, op, event, memory, tile, file, line } = this.selection;
    if (kind === "op") return this.aboutOp(op, event);
    return kind === "tile" ? this.aboutTile(memory, tile) : this.aboutLine(file, line);
  }

  show() {
    const { model, box } = this;
    if (!this.selection.kind) return box.replaceChildren(element("div.muted", HINT), element("div.muted", LEGEND));
    const { title, facts, location = NONE } = this.aboutSelection();
    const links = model.calls(location).flatMap((call, depth) => {
      const link = element("button.link", model.locationName(call));
      link.dataset.location = call;
      return [element("span.muted", depth ? "from" : "at"), link];
    });
    box.replaceChildren(element("div", element("b", title), facts.join(" \u00b7 ")), element("div", ...links));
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
    tooltip.replaceChildren(element("b", title), ...facts.map((fact) => element("span", fact)), ...source);
    tooltip.style.left = `${clamp(pointer.clientX + 14, 0, innerWidth - tooltip.offsetWidth - 8)}px`;
    tooltip.style.top = `${clamp(pointer.clientY + 18, 0, innerHeight - tooltip.offsetHeight - 8)}px`;
  }
}

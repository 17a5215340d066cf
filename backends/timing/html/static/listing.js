// The listing pane, which shows the instructions of one stream, or of all streams in one list.

const normalized = (text) => text.toLowerCase().replace(/\s+/g, " ").trim();

/** `shown` holds the rows of `model.listing` that pass the filters. `~stream` marks where a further stream starts. */
class ListingPane {
  constructor(model, selection) {
    Object.assign(this, { model, selection, menu: find("#listing select") });
    this.search = find("#listing input[type=search]");
    this.onlyLine = find("#listing input[type=checkbox]");
    const choose = (index) => {
      const op = this.opAt(index);
      if (op !== NONE) selection.chooseOp(op, model.firstEvent[op], this);
      this.rows.current = index;
    };
    const render = (index) => (this.shown[index] < 0 ? this.title(~this.shown[index]) : this.row(index));
    this.rows = new Rows(find("#listing .rows"), render, choose);
    this.rows.onDraw = (first) => (find("#listing .stream").textContent = model.streams[this.streamAt(first)] ?? "");
    this.menu.append(...["All streams", ...model.streams].map((title) => new Option(title)));
    this.menu.onchange = this.search.oninput = this.onlyLine.onchange = () => this.filter();
    selection.listeners.push((origin) => {
      const stream = model.ops.stream[selection.op];
      const isElsewhere = selection.op !== NONE && ![NONE, stream].includes(this.stream());
      if (isElsewhere) this.menu.selectedIndex = stream + 1;
      if (isElsewhere || (origin !== this && this.onlyLine.checked)) this.filter();
      else this.follow(origin);
    });
    this.filter();
  }

  /** The stream that the menu names, or NONE for all. */
  stream() {
    return this.menu.selectedIndex - 1;
  }

  opAt(index) {
    return this.model.listing.op[this.shown[index]] ?? NONE;
  }

  streamAt(index) {
    return this.shown[index] < 0 ? ~this.shown[index] : this.model.ops.stream[this.opAt(index)];
  }

  /** The text that the filter searches: all that a row shows, and then the name of its instruction. */
  searchable(row) {
    const { listing, ops, texts } = this.model;
    this.searched ??= new Array(listing.length);
    return (this.searched[row] ??= normalized(`${this.cells(row).join(" ")} ${texts[ops.name[listing.op[row]]]}`));
  }

  /** The rows that have the filter's text or, if none does, those that have all its words. */
  matching(rows) {
    const wanted = normalized(this.search.value);
    const having = (parts) => rows.filter((row) => parts.every((part) => this.searchable(row).includes(part)));
    const exact = wanted ? having([wanted]) : rows;
    return exact.length ? exact : having(wanted.split(" "));
  }

  filter() {
    const { listing, ops } = this.model;
    const { file, line } = this.selection;
    const only = this.stream();
    const locations = this.onlyLine.checked && file !== NONE && this.selection.locationsThrough(file, line);
    const passes = (op) => (only === NONE || ops.stream[op] === only) && (!locations || locations[ops.location[op]]);
    const rows = this.matching([...listing.op.keys()].filter((row) => passes(listing.op[row])));
    const [count, streamOf] = [rows.length, (row) => ops.stream[listing.op[row]]];
    this.shown = [];
    rows.forEach((row, index) => {
      if (index && streamOf(row) !== streamOf(rows[index - 1])) this.shown.push(~streamOf(row));
      this.shown.push(row);
    });
    const all = `${counted(listing.length)} lines`;
    find("#listing .count").textContent = count < listing.length ? `${counted(count)} of ${all}` : all;
    find("#listing .empty").hidden = count > 0;
    this.rows.reset(this.shown.length);
    this.follow();
  }

  follow(origin) {
    const { op, marked } = this.selection;
    const { listing, ops } = this.model;
    const isChosen = (at) => (marked ? marked[ops.location[at]] : at === op);
    this.rows.current = this.selection.kind ? this.shown.findIndex((row) => isChosen(listing.op[row])) : NONE;
    if (origin !== this && this.rows.current !== NONE) this.rows.reveal(this.rows.current);
    this.rows.draw();
  }

  title(stream) {
    return element("div.row.title", this.model.streams[stream]);
  }

  /** The texts of a row: its order, start, busy time, mnemonic, operands, semaphores and comment. */
  cells(row) {
    const { listing, ops, events, texts, firstEvent } = this.model;
    const op = listing.op[row];
    const [event, runs] = [firstEvent[op], ops.runs[op]];
    const mnemonic = texts[listing.mnemonic[row]];
    return [
      mnemonic && ops.order[op] !== NONE ? ops.order[op] : "",
      event !== NONE ? duration(events.startNs[event]) : "",
      ops.busyNs[op] ? duration(ops.busyNs[op]) : "",
      mnemonic,
      texts[listing.operands[row]],
      texts[listing.semaphores[row]],
      mnemonic && `  ; ${this.model.locationName(ops.location[op])}${runs === 1 ? "" : `, ${plural(runs, "run")}`}`,
    ];
  }

  /** Of the rows of one op, only the first that is shown has its figures. */
  row(index) {
    const { model, selection } = this;
    const op = this.opAt(index);
    const cells = this.cells(this.shown[index]);
    if (this.opAt(index - 1) === op) cells.fill("", 0, 3);
    const [order, start, busy, mnemonic, operands, semaphores, comment] = cells;
    const made = element(
      "div.row",
      element("span.number", order),
      element("span.ns", start),
      element("span.ns.busy", busy),
      mnemonic && element("span.mnemonic", mnemonic),
      element("span", operands),
      element("span.semaphores", semaphores),
      element("span.comment", comment),
    );
    made.classList.toggle("critical", model.ops.criticalNs[op] > 0);
    made.classList.toggle("marked", Boolean(selection.marked?.[model.ops.location[op]]));
    made.classList.toggle("chosen", op === selection.op);
    return made;
  }
}

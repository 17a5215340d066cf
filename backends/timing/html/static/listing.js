// The listing pane, which shows the instructions of all streams in one list.

class ListingPane {
  constructor(model, selection) {
    Object.assign(this, { model, selection, menu: find("#listing select") });
    this.search = find("#listing input[type=search]");
    this.onlyLine = find("#listing input[type=checkbox]");
    const choose = (index) => {
      const op = this.opAt(index);
      selection.chooseOp(op, model.firstEvent[op], this);
      this.rows.current = index;
    };
    this.rows = new Rows(find("#listing .rows"), (index) => this.row(this.shown[index]), choose);
    this.menu.append(...model.streams.map((title) => new Option(title)));
    this.menu.onchange = () =>
      this.rows.scrollTo(this.firstWith((op) => model.ops.stream[op] >= this.menu.selectedIndex));
    this.rows.onDraw = (first) => {
      const { current } = this.rows;
      const index = current >= first && current < first + this.rows.visibleRows() ? current : first;
      if (index < this.shown.length) this.menu.selectedIndex = model.ops.stream[this.opAt(index)];
    };
    this.search.oninput = this.onlyLine.onchange = () => {
      this.filter();
      this.follow();
    };
    selection.listeners.push((origin) => {
      if (origin !== this && this.onlyLine.checked) this.filter();
      this.follow(origin);
    });
    this.filter();
  }

  opAt(index) {
    return this.model.listing.op[this.shown[index]];
  }

  firstWith(passes) {
    return bisect(0, this.shown.length, (index) => passes(this.opAt(index)));
  }

  filter() {
    const { listing, ops, texts } = this.model;
    const { file, line } = this.selection;
    const wanted = this.search.value.trim().toLowerCase();
    const matches = wanted && texts.map((text) => text.toLowerCase().includes(wanted));
    const locations = this.onlyLine.checked && file !== NONE && this.selection.locationsThrough(file, line);
    const columns = [listing.mnemonic, listing.operands, listing.semaphores];
    this.shown = [];
    for (let row = 0; row < listing.length; row++) {
      const op = listing.op[row];
      if (locations && !locations[ops.location[op]]) continue;
      if (!matches || matches[ops.name[op]] || columns.some((column) => matches[column[row]])) this.shown.push(row);
    }
    find("#listing .count").textContent =
      `${counted(this.shown.length)}${matches || locations ? ` of ${counted(listing.length)}` : ""} lines`;
    this.rows.reset(this.shown.length);
  }

  follow(origin) {
    const { op, marked } = this.selection;
    const { listing, ops } = this.model;
    const index = marked
      ? this.shown.findIndex((row) => marked[ops.location[listing.op[row]]])
      : this.firstWith((at) => at >= op);
    this.rows.current = marked || this.opAt(index) === op ? index : NONE;
    if (origin !== this && this.rows.current !== NONE) this.rows.reveal(index);
    this.rows.draw();
  }

  row(row) {
    const { model, selection } = this;
    const { listing, ops, events, texts } = model;
    const op = listing.op[row];
    const [isFirst, event, runs] = [listing.op[row - 1] !== op, model.firstEvent[op], ops.runs[op]];
    const made = element(
      "div.row",
      element("span.number", isFirst && listing.mnemonic[row] && ops.order[op] !== NONE ? ops.order[op] : ""),
      element("span.ns", isFirst && event !== NONE ? duration(events.startNs[event]) : ""),
      element("span.ns", isFirst && ops.busyNs[op] ? duration(ops.busyNs[op]) : ""),
      listing.mnemonic[row] ? element("span.mnemonic", texts[listing.mnemonic[row]]) : "",
      element("span", texts[listing.operands[row]]),
      element("span.semaphores", texts[listing.semaphores[row]]),
      element(
        "span.comment",
        !listing.mnemonic[row]
          ? ""
          : `  ; ${model.locationName(ops.location[op])}${runs === 1 ? "" : `, ${counted(runs)} runs`}`,
      ),
    );
    made.classList.toggle("critical", ops.criticalNs[op] > 0);
    made.classList.toggle("marked", Boolean(selection.marked?.[ops.location[op]]));
    made.classList.toggle("chosen", op === selection.op);
    return made;
  }
}

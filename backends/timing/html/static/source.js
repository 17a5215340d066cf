// The kernel's source, with each line's time.

const KEYWORDS =
  "and as assert break class continue def del elif else except finally for from if import in is lambda not or pass " +
  "raise return try while with yield None True False";
const TOKENS = new RegExp(
  [
    /(?<indent>^ +)/.source,
    /(?<comment>#.*)/.source,
    /(?<string>"""[^]*?"""|'''[^]*?'''|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')/.source,
    `\\b(?<keyword>${KEYWORDS.replaceAll(" ", "|")})\\b`,
    /\b(?<literal>\d[\w.]*)/.source,
  ].join("|"),
  "gm",
);

/** Split each line of Python into [class, text] tokens for syntax highlighting. */
function highlight(text) {
  const lines = [[]];
  const add = (kind, piece) =>
    piece.split("\n").forEach((part, index) => {
      if (index) lines.push([]);
      if (part) lines.at(-1).push([kind, part]);
    });
  let end = 0;
  for (const match of text.matchAll(TOKENS)) {
    add("plain", text.slice(end, match.index));
    add(
      Object.keys(match.groups).find((kind) => match.groups[kind]),
      match[0],
    );
    end = match.index + match[0].length;
  }
  add("plain", text.slice(end));
  return lines;
}

class SourcePane {
  constructor(model, selection, timesByLine) {
    Object.assign(this, { model, selection, timesByLine, file: NONE, menu: find("#source select") });
    const choose = (index) => selection.chooseLine(this.file, this.numbers[index], this);
    this.rows = new Rows(find("#source .rows"), (index) => this.row(this.numbers[index]), choose);
    this.menu.append(...model.files.map((file) => new Option(file.name)));
    this.menu.onchange = () => this.open(this.menu.selectedIndex);
    selection.listeners.push(() => this.follow());
    this.openHottest();
  }

  openHottest() {
    const { locations, timesByLocation: times } = this.model;
    const location = times.reduce(
      (best, { criticalNs }, other) => (criticalNs > times[best].criticalNs ? other : best),
      0,
    );
    if (!locations.length) return;
    this.open(locations.file[location]);
    this.rows.reveal(this.numbers.indexOf(locations.line[location]));
  }

  /** If the file could not be read, show only the numbers of the lines that have instructions. */
  open(file) {
    if (file === this.file) return;
    const { text, lines } = this.model.files[file];
    this.file = this.menu.selectedIndex = file;
    this.pieces = text ? highlight(text) : [];
    this.numbers = text ? lines.map((_, index) => index + 1) : [...this.timesByLine[file].keys()].sort((a, b) => a - b);
    this.rows.current = NONE;
    this.rows.reset(this.numbers.length);
  }

  follow() {
    const { file, line } = this.selection;
    if (file !== NONE) this.open(file);
    this.rows.current = file === NONE ? NONE : this.numbers.indexOf(line);
    if (this.rows.current !== NONE) this.rows.reveal(this.rows.current);
    this.rows.draw();
  }

  row(line) {
    const { model, selection, file } = this;
    const { criticalNs = 0, busyNs = 0 } = this.timesByLine[file].get(line) ?? {};
    const share = element("span.share", criticalNs ? percent(criticalNs / model.timeNs) : "");
    share.style.setProperty("--share", `${(100 * criticalNs) / model.timeNs}%`);
    const pieces = this.pieces[line - 1] ?? [["comment", "(the source could not be read)"]];
    const code = element("span.code");
    for (const [kind, text] of pieces) code.append(element(`span.${kind}`, text));
    const row = element(
      "div.row",
      share,
      element("span.ns.busy", busyNs ? duration(busyNs) : ""),
      element("span.number", line),
      code,
    );
    const isHere = (location) => model.locations.file[location] === file && model.locations.line[location] === line;
    row.classList.toggle("chosen", selection.file === file && selection.line === line);
    row.classList.toggle("marked", model.calls(selection.location).some(isHere));
    return row;
  }
}

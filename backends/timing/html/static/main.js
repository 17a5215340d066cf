// Starts the page. The body's `data-state` says when it is ready, and `window.profile` holds its parts.

/** A link is a button whose data attributes name a source location, an instruction, a tile or a memory's peak. */
function followLink({ model, selection }, { location, op, event, memory, tile }) {
  if (location) selection.chooseLocation(Number(location));
  else if (op) selection.chooseOp(Number(op), Number(event));
  else if (tile) selection.chooseTile(model.memories[memory], Number(tile));
  else selection.choosePeak(model.memories[memory]);
}

async function start() {
  const model = new Model(await unpack(find("#data").textContent));
  const selection = new Choice(model);
  const timesByLine = model.timesByLine();
  const timeline = new Timeline(model, selection);
  const details = new Details(model, selection, timesByLine);
  const source = new SourcePane(model, selection, timesByLine);
  const listing = new ListingPane(model, selection);
  const parts = (window.profile = { model, selection, timeline, source, listing });
  connectPointer(timeline, details);
  connectCommands(timeline, details);
  document.addEventListener("click", ({ target }) => {
    const link = target.closest("[data-location], [data-op], [data-memory]");
    if (!link) return;
    // In a narrow window, the panes lie below the summary.
    if (link.closest("aside")) find("#details").scrollIntoView({ block: "nearest" });
    followLink(parts, link.dataset);
  });
  for (const box of findAll(".widen input")) box.onchange = () => [source, listing].forEach((pane) => pane.follow());
  keepState(parts);
  keepTheme(() => timeline.readColours());
  document.body.dataset.state = "ready";
}

start().catch((error) => {
  find("#details").textContent = `This browser cannot show the timeline: ${error}`;
  document.body.dataset.state = "failed";
  throw error;
});

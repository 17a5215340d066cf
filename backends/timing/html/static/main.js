// Starts the page. The body's `data-state` says when it is ready, and `window.profile` holds its parts.

async function start() {
  const model = new Model(await unpack(find("#data").textContent));
  const selection = new Choice(model);
  const timesByLine = model.timesByLine();
  const timeline = new Timeline(model, selection);
  const details = new Details(model, selection, timesByLine);
  const source = new SourcePane(model, selection, timesByLine);
  const listing = new ListingPane(model, selection);
  connectPointer(timeline, details);
  connectCommands(timeline, details);
  document.addEventListener("click", ({ target }) => {
    const link = target.closest("[data-location]");
    if (!link) return;
    const { location } = link.dataset;
    selection.chooseLine(model.locations.file[location], model.locations.line[location]);
  });
  window.profile = { model, selection, timeline, source, listing };
  document.body.dataset.state = "ready";
}

start().catch((error) => {
  find("#details").textContent = `This browser cannot show the timeline: ${error}`;
  document.body.dataset.state = "failed";
  throw error;
});

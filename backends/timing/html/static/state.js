// Keeps what the reader has set across a reload, and across Back and Forward.

const SCROLLING = ["aside", "#stage", "#source .rows", "#listing .rows"];

/** Call `use` with a web storage area. A sandboxed frame, as in a notebook, has none, and then nothing is kept. */
function withStorage(area, use) {
  try {
    return use(window[area]);
  } catch (error) {
    if (!(error instanceof DOMException)) throw error;
  }
}

function captureState({ model, selection, timeline, source, listing }) {
  const { marked, listeners, model: _, memory, ...chosen } = selection;
  return {
    digest: find("#data").dataset.digest,
    checked: findAll("input[type=checkbox]").map((box) => box.checked),
    filter: listing.search.value,
    height: find("#timeline").style.height,
    selection: { ...chosen, memory: model.memories.indexOf(memory) },
    view: timeline.axis.timesInView(),
    enlarged: timeline.tracks.indexOf(timeline.enlarged),
    file: source.file,
    stream: listing.menu.selectedIndex,
    open: findAll("aside details").map((details) => details.open),
    scrolled: SCROLLING.map((selector) => [find(selector).scrollLeft, find(selector).scrollTop]),
  };
}

/** If the file has been written again with another profile, only the settings that suit any profile are restored. */
function restoreState({ model, selection, timeline, source, listing }, state) {
  findAll("input[type=checkbox]").forEach((box, index) => (box.checked = state.checked[index]));
  listing.search.value = state.filter;
  find("#timeline").style.height = state.height;
  timeline.applyOptions();
  if (state.digest !== find("#data").dataset.digest) return listing.filter();
  selection.set({ ...state.selection, memory: model.memories[state.selection.memory] ?? null });
  timeline.enlarge(timeline.tracks[state.enlarged] ?? null);
  timeline.axis.showTimes(...state.view);
  source.open(state.file);
  listing.menu.selectedIndex = state.stream;
  listing.filter();
  findAll("aside details").forEach((details, index) => (details.open = state.open[index]));
  SCROLLING.forEach((selector, index) => find(selector).scrollTo(...state.scrolled[index]));
}

function keepState(parts) {
  const key = `nkic-profile:${location.pathname}`;
  const saved = withStorage("sessionStorage", (storage) => storage.getItem(key));
  if (saved) restoreState(parts, JSON.parse(saved));
  addEventListener("pagehide", () =>
    withStorage("sessionStorage", (storage) => storage.setItem(key, JSON.stringify(captureState(parts)))),
  );
}

/** The Theme button switches between the system's theme and the other one. The choice holds for every profile. */
function keepTheme(onChange) {
  const dark = matchMedia("(prefers-color-scheme: dark)");
  const { style } = document.documentElement;
  style.colorScheme = withStorage("localStorage", (storage) => storage.getItem("nkic-theme")) ?? "";
  find("#theme").onclick = () => {
    const other = dark.matches ? "light" : "dark";
    style.colorScheme = style.colorScheme === other ? "" : other;
    withStorage("localStorage", (storage) => storage.setItem("nkic-theme", style.colorScheme));
    onChange();
  };
  dark.onchange = onChange;
  onChange();
}

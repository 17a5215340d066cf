// The timeline's mouse, keyboard and toolbar handlers.

const ZOOM_STEP = 1.5;
const PAN_STEP = 0.15; // A fraction of the view's width.
const MIN_DRAG = 4;
const TALL = "85vh";

function connectPointer(timeline, details) {
  const { canvas, axis, model, selection } = timeline;
  const isFold = (hit) => model.intervals.skipped[hit.interval];
  let drag = null;
  canvas.addEventListener("pointerdown", (pointer) => {
    if (pointer.button !== 0) return;
    canvas.setPointerCapture(pointer.pointerId);
    timeline.measuring = null;
    drag = { x: pointer.offsetX, moved: false, measures: pointer.shiftKey };
  });
  canvas.addEventListener("pointermove", (pointer) => {
    const x = pointer.offsetX;
    if (!drag) {
      const hit = timeline.pick(x, pointer.offsetY);
      canvas.style.cursor = hit && !("liveAt" in hit || ("interval" in hit && !isFold(hit))) ? "pointer" : "grab";
      return details.hover(hit, pointer);
    }
    if (!(drag.moved ||= Math.abs(x - drag.x) >= MIN_DRAG)) return;
    if (drag.measures) {
      timeline.measuring = [Math.min(x, drag.x), Math.max(x, drag.x)].map((at) =>
        clamp(axis.positionAt(at), axis.from, axis.to),
      );
      details.hover({ measured: axis.timeAt(timeline.measuring[1]) - axis.timeAt(timeline.measuring[0]) }, pointer);
    } else {
      axis.pan(drag.x - x);
      drag.x = x;
      details.hover(null);
    }
    timeline.redraw();
  });
  canvas.addEventListener("pointerup", (pointer) => {
    if (timeline.measuring) axis.show(...timeline.measuring);
    if (!drag || drag.moved) return;
    const hit = timeline.pick(pointer.offsetX, pointer.offsetY) ?? {};
    if ("event" in hit) selection.chooseOp(model.events.op[hit.event], hit.event, timeline);
    else if ("segment" in hit) chooseSegment(timeline, hit.segment, timeline);
    else if ("tile" in hit) selection.chooseTile(hit.memory, hit.tile, timeline);
    else if (isFold(hit)) selection.chooseInterval(hit.interval, timeline);
    else selection.clear();
  });
  canvas.addEventListener("lostpointercapture", () => {
    drag = timeline.measuring = null;
    details.hover(null);
    timeline.redraw();
  });
  canvas.addEventListener("pointerleave", () => details.hover(null));
  const onWheel = (wheel) => {
    if (wheel.offsetX < axis.left) return; // Beside the tracks' names, the wheel scrolls.
    wheel.preventDefault();
    const [across, down] = [wheel.deltaX, wheel.deltaY].map((delta) => delta * (wheel.deltaMode ? 30 : 1));
    if (wheel.shiftKey || Math.abs(across) > Math.abs(down)) axis.pan(across || down);
    else axis.zoom(Math.exp(clamp(down * (wheel.ctrlKey ? 0.01 : 0.003), -1, 1)), wheel.offsetX);
    details.hover(null);
    timeline.redraw();
  };
  canvas.addEventListener("wheel", onWheel, { passive: false });
}

function connectCommands(timeline, details) {
  const { axis, selection } = timeline;
  const { style } = find("#timeline");
  const then = (command) => () => {
    command();
    details.hover(null);
    timeline.redraw();
  };
  const zoomIn = then(() => axis.zoom(1 / ZOOM_STEP));
  const zoomOut = then(() => axis.zoom(ZOOM_STEP));
  const showAll = then(() => axis.show(0, axis.end));
  const fit = then(() => timeline.zoomToSelection());
  const [back, on] = [-1, 1].map((direction) => then(() => axis.pan(direction * PAN_STEP * axis.width)));
  const keys = {
    w: zoomIn,
    "+": zoomIn,
    "=": zoomIn,
    s: zoomOut,
    "-": zoomOut,
    0: showAll,
    f: fit,
    a: back,
    arrowleft: back,
    d: on,
    arrowright: on,
    ",": () => stepAlongTrack(timeline, -1),
    ".": () => stepAlongTrack(timeline, 1),
    arrowup: () => stepAcrossTracks(timeline, -1),
    arrowdown: () => stepAcrossTracks(timeline, 1),
    "[": () => stepAlongPath(timeline, -1),
    "]": () => stepAlongPath(timeline, 1),
    l: () => stepToFold(timeline),
    m: then(() => measureToSelection(timeline)),
    e: () => timeline.enlarge(timeline.selectedTrack() ?? null),
    t: () => (style.height = style.height === TALL ? "" : TALL),
    "/": () => find("#listing input[type=search]").focus(),
    "?": () => find("#keys").togglePopover(),
    escape: () => {
      if (find("#keys:popover-open")) return;
      timeline.measuring = null;
      selection.clear();
    },
  };
  document.addEventListener("keydown", (press) => {
    const command = keys[press.key.toLowerCase()];
    const taken =
      press.target.matches("input[type=search], select") ||
      (press.target.matches(".rows") && press.key.startsWith("Arrow")) ||
      (press.target.closest("aside") && ["ArrowUp", "ArrowDown"].includes(press.key));
    // Alt and an arrow is the browser's Back. Ctrl with Alt is how some keyboards type a bracket.
    const isShortcut = press.metaKey || (press.altKey ? press.key.startsWith("Arrow") : press.ctrlKey);
    if (!command || taken || isShortcut) return;
    if (press.key !== "Escape") press.preventDefault();
    command();
  });
  timeline.canvas.ondblclick = fit;
  find("#zoom-in").onclick = zoomIn;
  find("#zoom-out").onclick = zoomOut;
  find("#show-all").onclick = showAll;
  find("#folding").hidden = !axis.canFold;
  find("#fold").onchange = find("#only-critical").onchange = () => timeline.applyOptions();
}

// The timeline's mouse, keyboard and toolbar handlers.

const ZOOM_STEP = 1.5;
const PAN_STEP = 0.15; // A fraction of the view's width.
const MIN_DRAG = 4;

function chooseSegment({ model, selection }, segment, origin) {
  const { op, startNs } = model.path;
  selection.chooseOp(op[segment], model.eventOf(op[segment], startNs[segment] + 1), origin);
  selection.segment = segment;
}

function stepAlongEngine({ model, selection, axis }, direction) {
  const { events } = model;
  if (!events.length) return;
  const edges = model.engineOf(Math.max(0, selection.event)).laneEdges;
  const inView = () => bisect(edges[0], edges[1] - 1, (i) => events.to[i] > axis.from);
  const event = selection.event === NONE ? inView() : clamp(selection.event + direction, edges[0], edges.at(-1) - 1);
  selection.chooseOp(events.op[event], event);
}

function stepAlongPath(timeline, direction) {
  const { model, selection, axis } = timeline;
  const { path, events } = model;
  const position = selection.event === NONE ? axis.from : events.from[selection.event];
  let segment =
    selection.segment !== NONE ? selection.segment : bisect(0, path.length - 1, (i) => path.to[i] > position);
  while (path.op[segment] === selection.op) segment += direction;
  if (segment >= 0 && segment < path.length) chooseSegment(timeline, segment);
}

function connectPointer(timeline, details) {
  const { canvas, axis, model, selection } = timeline;
  let drag = null;
  canvas.addEventListener("pointerdown", (pointer) => {
    if (pointer.button !== 0) return;
    canvas.setPointerCapture(pointer.pointerId);
    drag = { x: pointer.offsetX, moved: false, measures: pointer.shiftKey };
  });
  canvas.addEventListener("pointermove", (pointer) => {
    const x = pointer.offsetX;
    if (!drag) {
      const hit = timeline.pick(x, pointer.offsetY);
      canvas.style.cursor = hit && !("live" in hit || "interval" in hit) ? "pointer" : "grab";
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
    else if ("track" in hit) timeline.enlarge(hit.track);
    else selection.clear();
  });
  canvas.addEventListener("lostpointercapture", () => {
    drag = timeline.measuring = null;
    details.hover(null);
    timeline.redraw();
  });
  canvas.addEventListener("pointerleave", () => details.hover(null));
  const onWheel = (wheel) => {
    wheel.preventDefault();
    const [across, down] = [wheel.deltaX, wheel.deltaY].map((delta) => delta * (wheel.deltaMode ? 30 : 1));
    if (wheel.shiftKey || Math.abs(across) > Math.abs(down)) axis.pan(across || down);
    else axis.zoom(Math.exp(clamp(down * (wheel.ctrlKey ? 0.01 : 0.003), -1, 1)), Math.max(axis.left, wheel.offsetX));
    details.hover(null);
    timeline.redraw();
  };
  canvas.addEventListener("wheel", onWheel, { passive: false });
}

function connectCommands(timeline, details) {
  const { axis, selection } = timeline;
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
    ",": () => stepAlongEngine(timeline, -1),
    ".": () => stepAlongEngine(timeline, 1),
    "[": () => stepAlongPath(timeline, -1),
    "]": () => stepAlongPath(timeline, 1),
    escape: () => selection.clear(),
  };
  document.addEventListener("keydown", (press) => {
    const command = keys[press.key.toLowerCase()];
    const taken =
      press.target.matches("input[type=search], select") ||
      (press.target.matches(".rows") && press.key.startsWith("Arrow"));
    if (!command || taken || press.metaKey || (press.ctrlKey && !press.altKey)) return;
    if (press.key !== "Escape") press.preventDefault();
    command();
  });
  timeline.canvas.ondblclick = fit;
  find("#zoom-in").onclick = zoomIn;
  find("#zoom-out").onclick = zoomOut;
  find("#show-all").onclick = showAll;
  find("#folding").hidden = !axis.canFold;
  find("#fold").onchange = then(() => axis.fold(find("#fold").checked));
  find("#only-critical").onchange = then(() => (timeline.onlyCritical = find("#only-critical").checked));

  const dark = matchMedia("(prefers-color-scheme: dark)");
  const { style } = document.documentElement;
  dark.onchange = then(() => timeline.readColours());
  find("#theme").onclick = then(() => {
    style.colorScheme = style.colorScheme ? "" : dark.matches ? "light" : "dark";
    timeline.readColours();
  });
}

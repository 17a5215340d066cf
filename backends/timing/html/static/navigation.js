// Moves the selection through the timeline, for the keys.

function chooseSegment({ model, selection }, segment, origin) {
  const { op, startNs } = model.path;
  selection.chooseOp(op[segment], model.eventOf(op[segment], startNs[segment] + 1), origin, segment);
}

/** The position from which a step starts: that of the selection if it is in view, or else the left of the view. */
function cursorOf(timeline) {
  const { axis } = timeline;
  const [from, to] = timeline.selectedSpans()[0] ?? [Infinity];
  return from <= axis.to && to >= axis.from ? Math.max(from, axis.from) : axis.from;
}

/** The row of a table, among [first, past), that is nearest to a position. */
function nearestRow({ from, to }, first, past, position) {
  const distance = (row) => Math.max(from[row] - position, position - to[row], 0);
  let best = first;
  for (let row = first; row < past; row++) if (distance(row) < distance(best)) best = row;
  return best;
}

/** Select a row of a track's `items()`. */
function chooseIn({ model, selection }, track, row) {
  if (track.engine) selection.chooseOp(model.events.op[row], row);
  else selection.chooseTile(track.memory, row);
}

/** Select the instruction or tile that is nearest in time, in the track above or below. */
function stepAcrossTracks(timeline, direction) {
  const tracks = timeline.tracks.filter((track) => track.items);
  const current = tracks.indexOf(timeline.selectedTrack());
  const track = current === NONE ? tracks.at(direction > 0 ? 0 : -1) : tracks[current + direction];
  if (track) chooseIn(timeline, track, nearestRow(...track.items(timeline.model), cursorOf(timeline)));
}

/** Select the instruction or tile before or after, in the same track. */
function stepAlongTrack(timeline, direction) {
  const { event, tile } = timeline.selection;
  const track = timeline.selectedTrack();
  if (!track) return stepAcrossTracks(timeline, 1);
  const [table, first, past] = track.items(timeline.model);
  const row = track.engine ? event : tile;
  if (row === NONE) chooseIn(timeline, track, nearestRow(table, first, past, cursorOf(timeline)));
  else chooseIn(timeline, track, clamp(row + direction, first, past - 1));
}

function stepAlongPath(timeline, direction) {
  const { model, selection } = timeline;
  const { path } = model;
  const position = cursorOf(timeline);
  let segment =
    selection.segment !== NONE ? selection.segment : bisect(0, path.length - 1, (i) => path.to[i] > position);
  while (path.op[segment] === selection.op) segment += direction;
  if (segment >= 0 && segment < path.length) chooseSegment(timeline, segment);
}

/** Select the next band of loop trips that are not drawn, or the first one after the last. */
function stepToFold({ model, selection }) {
  const { skipped } = model.intervals;
  const interval = [selection.interval + 1, 0].map((from) => skipped.indexOf(1, from)).find((found) => found !== NONE);
  if (interval !== undefined) selection.chooseInterval(interval);
}

/** The first call marks the selection. The second zooms to the span from that mark to the selection of the time. */
function measureToSelection(timeline) {
  const [span] = timeline.selectedSpans();
  if (!span) return;
  const ends = timeline.measuring && [...timeline.measuring, ...span];
  if (ends) timeline.axis.show(Math.min(...ends), Math.max(...ends));
  timeline.measuring = ends ? null : span;
}

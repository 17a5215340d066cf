// Helpers that create elements and format numbers. Strings enter the page only as text nodes, never as markup.

const find = (selector) => document.querySelector(selector);
const findAll = (selector) => [...document.querySelectorAll(selector)];
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

/** element("span.ns", "12 ns") */
function element(selector, ...children) {
  const [name, ...classes] = selector.split(".");
  const made = document.createElement(name);
  made.classList.add(...classes);
  made.append(...children);
  return made;
}

const TIME_UNITS = [
  [1e9, "s"],
  [1e6, "ms"],
  [1e3, "\u00b5s"],
  [1, "ns"],
];
const SIZE_UNITS = [
  [2 ** 20, "MiB"],
  [1024, "KiB"],
  [1, "B"],
];
const unitFor = (units, value) => units.find(([scale]) => value >= scale) ?? units.at(-1);

function inUnit(units, value) {
  const [scale, unit] = unitFor(units, value);
  return `${Number((value / scale).toPrecision(4))} ${unit}`;
}

const duration = (ns) => inUnit(TIME_UNITS, ns);
const size = (bytes) => inUnit(SIZE_UNITS, bytes);
const counted = new Intl.NumberFormat("en-US").format;
const plural = (count, noun) => `${counted(count)} ${noun}${count === 1 ? "" : "s"}`;
const percent = (share) => (share > 0 && share < 0.001 ? "<0.1%" : `${(100 * share).toFixed(share < 0.0995 ? 1 : 0)}%`);

/** Format a time with enough digits to distinguish it from a time `step` ns later. */
function timestamp(ns, step = 1) {
  const [scale, unit] = unitFor(TIME_UNITS, Math.max(ns, step));
  return `${(ns / scale).toFixed(Math.max(0, Math.ceil(Math.log10(scale / step) - 1e-9)))} ${unit}`;
}

/** Binary search: the first index in [low, high) that passes a monotonic test, or else `high`. */
function bisect(low, high, passes) {
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (passes(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

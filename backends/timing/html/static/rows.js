// A virtualized list, which creates elements only for the visible rows.

const ROW_HEIGHT = 18;
const MAX_HEIGHT = 8e6; // Browsers cap an element's height, so a longer list scrolls faster.

class Rows {
  /** `render(index)` makes a row, and `choose(index)` is called when the user picks one. */
  constructor(box, render, choose) {
    Object.assign(this, { box, render, choose, count: 0, current: NONE, window: element("div.window") });
    this.spacer = element("div", this.window);
    box.append(this.spacer);
    box.addEventListener("scroll", () => this.first() === this.drawnFrom || this.draw());
    new ResizeObserver(() => this.draw()).observe(box);
    box.addEventListener("click", ({ target }) => {
      const row = target.closest(".row");
      if (row && getSelection().isCollapsed) choose(Number(row.dataset.index));
    });
    box.addEventListener("keydown", (press) => {
      const step = { ArrowUp: -1, ArrowDown: 1 }[press.key];
      if (!step || !this.count) return;
      press.preventDefault();
      const index = clamp(this.current === NONE ? this.first() : this.current + step, 0, this.count - 1);
      choose(index);
      this.reveal(index, step > 0 ? this.visibleRows() - 1 : 0);
    });
  }

  reset(count) {
    this.count = count;
    this.spacer.style.height = `${Math.min(MAX_HEIGHT, count * ROW_HEIGHT)}px`;
    this.box.scrollTop = 0;
    this.draw();
  }

  visibleRows() {
    return Math.max(1, Math.floor(this.box.clientHeight / ROW_HEIGHT));
  }

  /** The scroll distance per row, in pixels. */
  pitch() {
    const { box, count } = this;
    return (
      Math.max(1, Math.min(MAX_HEIGHT, count * ROW_HEIGHT) - box.clientHeight) / Math.max(1, count - this.visibleRows())
    );
  }

  first() {
    return clamp(Math.round(this.box.scrollTop / this.pitch()), 0, Math.max(0, this.count - this.visibleRows()));
  }

  scrollTo(index) {
    this.box.scrollTop = index * this.pitch();
    this.draw();
  }

  /** Scroll a row into view with `above` rows above it, unless it is already visible. */
  reveal(index, above = this.visibleRows() >> 1) {
    if (index < this.first() || index >= this.first() + this.visibleRows()) this.scrollTo(index - above);
  }

  draw() {
    const first = (this.drawnFrom = this.first());
    const rows = [];
    for (let index = first; index < Math.min(this.count, first + this.visibleRows()); index++) {
      rows.push(this.render(index));
      rows.at(-1).dataset.index = index;
    }
    this.window.replaceChildren(...rows);
    this.onDraw?.(first);
  }
}

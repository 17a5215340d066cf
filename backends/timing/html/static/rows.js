// A list of any length that keeps elements only for the rows in sight.

const ROW_HEIGHT = 18;
const MOST_HEIGHT = 8e6; // browsers cap an element's height, so a longer list scrolls faster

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
      this.reveal(index, step > 0 ? this.inSight() - 1 : 0);
    });
  }

  reset(count) {
    this.count = count;
    this.spacer.style.height = `${Math.min(MOST_HEIGHT, count * ROW_HEIGHT)}px`;
    this.box.scrollTop = 0;
    this.draw();
  }

  inSight() {
    return Math.max(1, Math.floor(this.box.clientHeight / ROW_HEIGHT));
  }

  /** Pixels of scrolling for each row. */
  pitch() {
    const { box, count } = this;
    return (
      Math.max(1, Math.min(MOST_HEIGHT, count * ROW_HEIGHT) - box.clientHeight) / Math.max(1, count - this.inSight())
    );
  }

  first() {
    return clamp(Math.round(this.box.scrollTop / this.pitch()), 0, Math.max(0, this.count - this.inSight()));
  }

  scrollTo(index) {
    this.box.scrollTop = index * this.pitch();
    this.draw();
  }

  /** Scroll so that `above` rows stand over this one, unless it is in sight already. */
  reveal(index, above = this.inSight() >> 1) {
    if (index < this.first() || index >= this.first() + this.inSight()) this.scrollTo(index - above);
  }

  draw() {
    const first = (this.drawnFrom = this.first());
    const rows = [];
    for (let index = first; index < Math.min(this.count, first + this.inSight()); index++) {
      rows.push(this.render(index));
      rows.at(-1).dataset.index = index;
    }
    this.window.replaceChildren(...rows);
    this.onDraw?.(first);
  }
}

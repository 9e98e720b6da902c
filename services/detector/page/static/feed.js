// The list of frames, newest first, and the chart of their sizes.
import { get } from "./api.js";
import { byId, bytes, complain, element, frameName, item, markCurrent, surface, tag } from "./show.js";

const usualRows = 300;
const chartBars = 50;
const sequenceOf = (event) => Number(event.id.split("-")[1]);

export class Feed {
  events = [];
  #query = "";
  // The list covers the log's messages after #after, up to and including #until.
  #log; #after = 0; #until = 0; #more = false;
  #mostRows = usualRows;
  // #era changes with the list's meaning, so that a late answer is dropped.
  #era = 0;
  #current;
  #onChoose;

  constructor(onChoose) {
    this.#onChoose = onChoose;
    byId("older").addEventListener("click", () => this.#older().catch(complain));
    new ResizeObserver(() => this.#chart()).observe(byId("chart"));
  }

  restart(query) {
    [this.#query, this.#log, this.#until, this.#more, this.#mostRows] = [query, undefined, 0, false, usualRows];
    this.#era++;
    // The rows stay until the next answer replaces them, which would also drop older ones asked for meanwhile.
    byId("older").hidden = true;
  }

  async poll() {
    const [era, known] = [this.#era, this.#until];
    const part = await get(`events?${this.#query}&after=${known}`);
    if (era !== this.#era || known !== this.#until) return;
    if (this.#log !== undefined && (part.log !== this.#log || part.until < known)) {
      this.restart(this.#query);
      return this.poll();
    }
    // If more came than one answer holds, the list starts again from them, so that it has no hole.
    const afresh = this.#log === undefined || part.more;
    if (afresh) {
      [this.events, this.#after, this.#more] = [[], part.after, part.more];
      byId("frames").replaceChildren();
    }
    [this.#log, this.#until] = [part.log, part.until];
    if (!afresh && part.events.length === 0) return;
    this.events.unshift(...part.events);
    byId("frames").prepend(...part.events.map((event) => this.#row(event)));
    while (this.events.length > this.#mostRows) {
      [this.#after, this.#more] = [sequenceOf(this.events.pop()), true];
      byId("frames").lastChild.remove();
    }
    this.mark(this.#current);
  }

  async #older() {
    const [era, until] = [this.#era, this.#after];
    const part = await get(`events?${this.#query}&until=${until}`);
    if (era !== this.#era || until !== this.#after) return;
    [this.#after, this.#more] = [part.after, part.more];
    this.events.push(...part.events);
    this.#mostRows = this.events.length + usualRows;
    byId("frames").append(...part.events.map((event) => this.#row(event)));
    this.mark(this.#current);
  }

  mark(id) {
    this.#current = id;
    markCurrent(byId("frames"), this.events.findIndex((event) => event.id === id));
    byId("older").hidden = !this.#more;
    this.#chart();
  }

  #row(event) {
    const tags = Object.entries(event.counts).map(([name, count]) => tag(name, event.label ? name : `${count} ${name}`));
    const time = new Date(event.time);
    const when = time.toDateString() === new Date().toDateString() ? time.toLocaleTimeString() : time.toLocaleDateString();
    return item(() => this.#onChoose(event.id),
      element("span", "row", element("b", "clip", frameName(event)), element("span", "", bytes(event.bytes))),
      element("span", "row quiet", element("span", "clip", event.source), element("span", "", when)),
      event.problem ? element("span", "bad", event.problem) : element("span", tags.length ? "tags" : "quiet", ...(tags.length ? tags : ["No objects"])));
  }

  #chart() {
    const canvas = byId("chart");
    const context = surface(canvas);
    const shown = this.events.filter((event) => !event.problem).slice(0, chartBars);
    const sizes = shown.map((event) => event.bytes);
    const [most, step] = [Math.max(...sizes), canvas.clientWidth / Math.max(shown.length, 16)];
    shown.forEach((event, i) => {
      const height = Math.max(1, (canvas.clientHeight * event.bytes) / most);
      context.fillStyle = event.id === this.#current ? "#4cc9f0" : "#35506b";
      context.fillRect(canvas.clientWidth - (i + 1) * step + 1, canvas.clientHeight - height, step - 1, height);
    });
    byId("mean").textContent = shown.length ? `mean ${bytes(sizes.reduce((a, b) => a + b) / shown.length)}` : "";
  }
}

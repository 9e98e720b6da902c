// Helpers for showing things. Whatever goes through element() is text, never markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

export function item(onClick, ...children) {
  const button = element("button", "", ...children);
  button.addEventListener("click", onClick);
  return element("li", "", button);
}

export function markCurrent(list, index) {
  [...list.children].forEach((li, i) => li.firstChild.setAttribute("aria-current", i === index));
}

export function facts(list, pairs) {
  list.replaceChildren(...pairs.flatMap(([name, value]) => [element("dt", "", name), element("dd", "", value)]));
}

const palette = ["#ffd166", "#ff6b9d", "#5fd99a", "#4cc9f0", "#c39bff", "#ff9f5a", "#d4f05c", "#7aa2ff", "#ff7a70", "#6ef0dc"];
const colours = new Map();

export function colourOf(name) {
  if (!colours.has(name)) colours.set(name, palette[colours.size % palette.length]);
  return colours.get(name);
}

export function tag(name, text = name, kind = "span") {
  const made = element(kind, "tag clip", text);
  made.style.setProperty("--colour", colourOf(name));
  return made;
}

export function bytes(count) {
  if (count < 1000) return `${Math.round(count)} B`;
  return count < 1e6 ? `${(count / 1e3).toFixed(1)} kB` : `${(count / 1e6).toFixed(1)} MB`;
}

export const frameName = (frame) => frame.name || `Frame ${frame.sequence}`;

// surface sizes a canvas to the screen's pixels, and returns a context that draws in CSS pixels.
export function surface(canvas) {
  const ratio = devicePixelRatio;
  canvas.width = Math.round(canvas.clientWidth * ratio);
  canvas.height = Math.round(canvas.clientHeight * ratio);
  const context = canvas.getContext("2d");
  context.scale(ratio, ratio);
  return context;
}

let alertTimer;

export function complain(error) {
  byId("alert").textContent = error.message;
  byId("alert").hidden = false;
  clearTimeout(alertTimer);
  alertTimer = setTimeout(() => (byId("alert").hidden = true), 8000);
}

// Making elements. Every string goes in as a text node, never as markup.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const button = (label, onclick, className = "") =>
  element("button", { type: "button", onclick, className }, label);

export function timeOf(seconds) {
  const date = new Date(seconds * 1000);
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  const shown = date.toLocaleString([], { year, month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
  return element("time", { dateTime: date.toISOString() }, shown);
}

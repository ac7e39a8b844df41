// Building elements. Text only ever enters the page as text nodes, never as markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  return put(element, children);
}

/** Replaces an element's children. Lists are flattened, and false, null and "" left out. */
function put(element, ...children) {
  const fragment = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) if (child) fragment.append(child);
  element.replaceChildren(fragment);
  return element;
}

/** Like `put`, but it changes only what differs, so that clicks, selection and scrolling survive. */
function patch(element, ...children) {
  const wanted = [...put(document.createElement("div"), children).childNodes];
  const ids = new Set(wanted.map((node) => node.id));
  for (const node of [...element.children]) if (node.id && !ids.has(node.id)) node.remove();
  wanted.forEach((node, index) => {
    const old = element.childNodes[index];
    if (old?.isEqualNode(node)) return;
    if (!old || (old.id || "") !== (node.id || "")) element.insertBefore(node, old ?? null);
    else if (old.nodeName !== node.nodeName || !node.attributes || node.hasAttribute("style")) old.replaceWith(node);
    else {
      // Whether `details` are open is the reader's to say.
      for (const { name } of [...old.attributes]) if (name !== "open" && !node.hasAttribute(name)) old.removeAttribute(name);
      for (const { name, value } of node.attributes) if (name !== "open") old.setAttribute(name, value);
      patch(old, [...node.childNodes]);
    }
  });
  while (element.childNodes.length > wanted.length) element.lastChild.remove();
}

/** `h("a.button", {href}, "text")`: a tag with classes, its attributes, its children. */
function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  return fill(element, attributes, children);
}

function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

const byId = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en-US");
const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const moment = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
const shellWord = (text) => (/^[\w@.:/-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);
const section = (title, ...children) => h("section", null, h("h2", null, title), children);
const empty = (text) => h("p.empty", null, text);

const TONES = {
  pass: ["pass", "fixed"],
  fail: ["fail", "failed", "regressed"],
  warn: ["error", "errored", "undecided", "flaky", "suspected", "unsettled", "interrupted", "cancelled"],
};
const SIGNS = { pass: "✓", fail: "✕", warn: "!" };
const toneOf = (status) => Object.keys(TONES).find((tone) => TONES[tone].includes(status)) ?? "neutral";

/** A status in words and with a sign, so that colour is never all that tells. */
function badge(status, text = status) {
  const tone = toneOf(status);
  return h(`span.badge.${tone}`, null, SIGNS[tone] && h("span", { "aria-hidden": "true" }, SIGNS[tone]), text);
}

/** Columns are {title, numeric}; rows are lists of cells. */
function table(columns, rows) {
  const align = (index) => (columns[index].numeric ? ".number" : "");
  const head = columns.map((column, index) => h(`th${align(index)}`, { scope: "col" }, column.title));
  const body = rows.map((cells) => h("tr", null, cells.map((cell, index) => h(`td${align(index)}`, null, cell))));
  return h("div.table", null, h("table", null, h("thead", null, h("tr", null, head)), h("tbody", null, body)));
}

/** Options are [value, text]. */
function select(label, options, chosen, choose) {
  const choices = options.map(([value, text]) => h("option", { value, selected: value === chosen }, text));
  return h("select", { id: `choose-${label}`, "aria-label": label, onchange: (event) => choose(event.target.value) }, choices);
}

/** A first line and indented ones, as the terminal prints them. */
function lines([first, ...rest]) {
  return [h("p.lead", null, first), rest.length > 0 && h("ul", null, rest.map((line) => h("li", null, line.trim())))];
}

/** Redraws part of the page without taking the keyboard's place in it away. */
function keepingFocus(redraw) {
  const { id } = document.activeElement;
  const href = document.activeElement.getAttribute("href");
  redraw();
  const again = id ? byId(id) : href && document.querySelector(`a[href="${CSS.escape(href)}"]`);
  again?.focus?.({ preventScroll: true });
}

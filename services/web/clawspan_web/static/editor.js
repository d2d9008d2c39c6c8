// The editor's line numbers, and the marks on the lines that were refused.

const area = () => document.getElementById("section");
let scrolledTo = 0;

export function hasEdits() {
  return Boolean(area()) && area().value !== area().defaultValue;
}

function number(faulty = []) {
  const gutter = area().previousElementSibling;
  const count = area().value.split("\n").length;
  const run = (from, to) => Array.from({ length: to - from + 1 }, (_, i) => `${from + i}\n`).join("");
  let next = 1;
  gutter.replaceChildren();
  for (const line of [...new Set(faulty)].sort((a, b) => a - b)) {
    const mark = Object.assign(document.createElement("mark"), { textContent: line });
    gutter.append(run(next, line - 1), mark);
    next = line + 1;
  }
  gutter.append(run(next, count));
  gutter.scrollTop = area().scrollTop;
}

function goTo(line) {
  const lines = area().value.split("\n");
  const start = lines.slice(0, line - 1).reduce((sum, text) => sum + text.length + 1, 0);
  const caret = start + (lines[line - 1] ?? "").search(/\S|$/);
  area().focus({ preventScroll: true });
  area().setSelectionRange(caret, caret);
  area().scrollTop = line * parseFloat(getComputedStyle(area()).lineHeight) - area().clientHeight / 2;
}

export function setUpEditor() {
  area().scrollTop = scrolledTo;
  number();
  area().oninput = () => number();
  area().onscroll = () => (area().previousElementSibling.scrollTop = scrolledTo = area().scrollTop);
}

export function markFaults(outcome) {
  const links = [...outcome.querySelectorAll("[data-line]")];
  const lines = links.map((link) => Number(link.dataset.line));
  links.forEach((link, index) => (link.onclick = () => goTo(lines[index])));
  number(lines);
  area().ariaInvalid = lines.length ? "true" : null;
  if (lines.length) goTo(lines[0]);
  outcome.scrollIntoView({ block: "nearest" });
}

addEventListener("beforeunload", (event) => hasEdits() && event.preventDefault());

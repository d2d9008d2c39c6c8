// Sends a page's forms and buttons to the server, and puts the HTML that comes back in place.

import { hasEdits, markFaults, setUpEditor } from "./editor.js";
import { eventsFrom, hideProof, post } from "./http.js";

const MAX_ENTRIES = 200;
const NOTICE_MS = 6000;
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const calendar = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const byId = (id) => document.getElementById(id);
const within = (root, selector) => [root, ...root.querySelectorAll(selector)].filter((e) => e.matches(selector));
let noticeTimer;

function notify(text, failed = false) {
  const notice = byId("notice");
  notice.textContent = text;
  notice.className = failed ? "error" : "";
  clearTimeout(noticeTimer);
  if (!failed) noticeTimer = setTimeout(() => notice.replaceChildren(), NOTICE_MS);
}

function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html; // Our own templates made it, and escaped every value.
  return template.content.firstElementChild;
}

function setUp(root) {
  for (const time of within(root, "time[datetime]:not([datetime=''])")) {
    const date = new Date(time.dateTime);
    const today = date.toDateString() === new Date().toDateString();
    time.textContent = (today ? clock : calendar).format(date);
  }
  within(root, "#editor").forEach(setUpEditor);
  if (root.id === "outcome") markFaults(root);
  for (const place of within(root, ".app")) import("./host.js").then((host) => host.show(place));
  for (const element of within(root, "[data-load]")) act(element, element.dataset.load, fieldsOf(element));
}

function replace(id, html) {
  const old = byId(id);
  if (!old) return;
  const focused = old.contains(document.activeElement) && document.activeElement;
  const fresh = parse(html);
  for (const app of within(old, ".app")) app.dispatchEvent(new Event("replaced"));
  old.replaceWith(fresh);
  setUp(fresh);
  if (focused) (byId(focused.id) ?? fresh.querySelector("button") ?? fresh).focus({ preventScroll: true });
}

function add(list, html) {
  const entry = parse(html);
  if (byId(entry.id)) return;
  setUp(entry);
  if (!("newestFirst" in list.dataset)) return list.append(entry);
  list.prepend(entry);
  if (list.childElementCount > MAX_ENTRIES) list.lastElementChild.remove();
}

function apply(reply, list) {
  for (const html of reply.add ?? []) add(list, html);
  for (const [id, html] of Object.entries(reply.swap ?? {})) replace(id, html);
  if (!hasEdits()) for (const [id, html] of Object.entries(reply.refresh ?? {})) replace(id, html);
  document.querySelectorAll("[data-filter]").forEach((input) => input.value && filter(input));
  if (reply.notice) notify(reply.notice);
  if (reply.go) location.assign(reply.go);
}

function fieldsOf(element) {
  const holder = element.closest("[data-fields]");
  return holder ? { ...fieldsOf(holder.parentElement), ...JSON.parse(holder.dataset.fields) } : {};
}

// `control` is busy meanwhile. It is not disabled, since that would take the keyboard's focus.
async function act(control, url, fields) {
  if (control.ariaBusy) return;
  const form = control.form ?? control;
  const problem = form.querySelector("[data-problem]");
  control.ariaBusy = "true";
  if (problem?.role === "alert") problem.hidden = true;
  try {
    const reply = await post(url, fields);
    control.closest("dialog")?.close();
    apply(reply);
  } catch (error) {
    if (error.reply?.swap) apply(error.reply);
    else if (error.status === 401 && url !== "/signin" && !hasEdits()) signInAgain();
    else if (problem) Object.assign(problem, { hidden: false, textContent: error.message });
    else notify(error.message, true);
  } finally {
    control.ariaBusy = null;
  }
}

function signInAgain() {
  location.assign(`/signin?${new URLSearchParams({ next: location.pathname + location.search })}`);
}

function filter(input) {
  const wanted = input.value.toLowerCase();
  for (const row of byId(input.dataset.filter).querySelectorAll("[data-words]")) {
    row.hidden = !row.dataset.words.toLowerCase().includes(wanted);
  }
}

function openDialog(dialog) {
  dialog.querySelector("form").reset();
  dialog.querySelector("[data-problem]").hidden = true;
  dialog.showModal();
}

async function copyText(code) {
  try {
    await navigator.clipboard.writeText(code.textContent);
    notify("Copied.");
  } catch {
    getSelection().selectAllChildren(code);
    notify("The browser refused to copy it, so it is selected for you.");
  }
}

// A browser allows a host six connections, so streams in hidden tabs would hang every other tab.
function followWhileVisible(list) {
  let source = null;
  const keepUp = () => {
    source?.close();
    source = document.hidden ? null : follow(list);
  };
  document.addEventListener("visibilitychange", keepUp);
  keepUp();
}

function follow(list) {
  const source = eventsFrom(list.dataset.live, list.dataset.after);
  const say = (text, tone) => Object.assign(byId("pulse"), { textContent: text, className: `tag ${tone}` });
  let problem = null;
  source.onopen = () => say("Live", "good");
  source.onmessage = (event) => {
    if (byId("notice").textContent === problem) byId("notice").replaceChildren();
    if (event.lastEventId) list.dataset.after = event.lastEventId;
    apply(JSON.parse(event.data), list);
  };
  source.addEventListener("problem", (event) => notify((problem = JSON.parse(event.data)), true));
  source.onerror = () => {
    if (source.readyState === EventSource.CLOSED) say("Stopped: reload the page", "error");
    else say("Reconnecting", "warning");
  };
  return source;
}

function signInByLink() {
  const form = byId("signin");
  const code = location.hash.slice(1);
  if (!form || !code || new URLSearchParams(location.search).has("next")) return;
  history.replaceState(null, "", location.pathname);
  act(form.querySelector("button"), "/signin", { code });
}

document.addEventListener("submit", (event) => {
  event.preventDefault();
  const { target: form, submitter } = event;
  const fields = { ...fieldsOf(form), ...Object.fromEntries(new FormData(form, submitter)) };
  for (const box of form.querySelectorAll("[type=checkbox]")) fields[box.name] = box.checked;
  act(submitter, form.getAttribute("action"), fields);
});

document.addEventListener("click", ({ target }) => {
  if (target.closest("#notice")) byId("notice").replaceChildren();
  const button = target.closest("button");
  if (!button) return;
  const { post: url, open, close, copy } = button.dataset;
  const switched = button.role === "switch" ? { enabled: button.ariaChecked !== "true" } : {};
  if (url) act(button, url, { ...fieldsOf(button), ...switched });
  if (open) openDialog(byId(open));
  if (close !== undefined) button.closest("dialog").close();
  if (copy !== undefined) copyText(button.previousElementSibling);
});

document.addEventListener("input", ({ target }) => target.dataset.filter && filter(target));
addEventListener("hashchange", signInByLink);
// A page from the back/forward cache has lost its streams, and its App's lease may have ended.
addEventListener("pageshow", (event) => event.persisted && location.reload());

hideProof();
setUp(document.body);
document.querySelectorAll("[data-live]").forEach(followWhileVisible);
signInByLink();

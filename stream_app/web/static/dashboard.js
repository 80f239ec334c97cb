// Keeps a page fresh: it fetches the page again, and replaces the sections that changed.

import { draw, moment } from "./charts.js";

const PAUSE = 2000; // milliseconds, and at least
const IDLE_TIMES = 20; // so many times what the last fetch took, which spares a busy service
const LONGEST_PAUSE = 15_000;
const PATIENCE = 6000; // after which a fetch is overdue
const FOCUSABLE = "a, [tabindex]";
const UNANSWERED = "The service does not answer. These figures may be out of date.";

const main = document.querySelector("main");
const [live, stale, updated] = ["#live", "#stale", "#updated"].map((id) => document.querySelector(id));
const sources = new WeakMap(); // each section as the server sent it
let trouble = stale.textContent;
let due = Date.now() + PAUSE; // of the next fetch
let overdueAt = due + PATIENCE;
let fetching = false;
let pointed = 0;

function adorn(part) {
  sources.set(part, part.outerHTML);
  part.querySelectorAll("canvas").forEach(draw);
  for (const time of part.querySelectorAll("time")) time.textContent = moment(time.dateTime);
}

function discard(section) {
  for (const canvas of section.querySelectorAll("canvas")) Chart.getChart(canvas)?.destroy();
  section.remove();
}

function replace(section, fresh) {
  const focused = [...section.querySelectorAll(FOCUSABLE)].indexOf(document.activeElement);
  section.after(fresh);
  discard(section);
  adorn(fresh);
  const targets = fresh.querySelectorAll(FOCUSABLE);
  targets[Math.min(focused, targets.length - 1)]?.focus({ preventScroll: true });
}

/** A tooltip or a selection holds its section still, but only for a moment after the pointer has come to rest. */
function isInUse(section) {
  const selected = !getSelection().isCollapsed && getSelection().containsNode(section, true);
  return Date.now() - pointed < PATIENCE && (selected || section.querySelector("canvas:hover"));
}

function show(page) {
  const fresh = [...page.querySelector("main").children];
  const old = new Map([...main.children].map((section) => [section.id, section]));
  for (const section of old.values()) if (!fresh.some(({ id }) => id === section.id)) discard(section);
  fresh.forEach((section, at) => {
    const known = old.get(section.id);
    if (!known) adorn(main.insertBefore(section, main.children[at] ?? null));
    else if (sources.get(known) !== section.outerHTML && !isInUse(known)) replace(known, section);
  });
  updated.replaceChildren(...page.querySelector("#updated").children);
  adorn(updated);
}

async function refresh() {
  const began = Date.now();
  fetching = true;
  try {
    const response = await fetch(location.origin + location.pathname + location.search, { signal: AbortSignal.timeout(30_000) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const searches = [page, document].map((one) => Boolean(one.querySelector("[role=search]")));
    if (response.ok && searches[0] && !searches[1]) return location.reload(); // the first queue has come
    trouble = page.querySelector("#stale").textContent || (response.status >= 500 ? UNANSWERED : "");
    if (response.status < 500) show(page);
  } catch {
    trouble = UNANSWERED;
  }
  due = Date.now() + (trouble ? PAUSE : Math.min(Math.max(PAUSE, IDLE_TIMES * (Date.now() - began)), LONGEST_PAUSE));
  overdueAt = due + PATIENCE;
  fetching = false;
  tick();
}

/** Only a page whose last fetch was good, and whose next is not overdue, is live. So one that slept is not. */
function tick() {
  const paused = sessionStorage.paused === "true";
  if (!fetching && !paused && !document.hidden && Date.now() >= due) refresh();
  const message = trouble || (!paused && Date.now() > overdueAt ? "Waiting for the service. These figures may be out of date." : "");
  document.body.dataset.state = message ? "stale" : paused ? "still" : "live";
  live.textContent = paused ? "Paused" : message ? "Not live" : "Live";
  if (stale.textContent !== message) stale.textContent = message;
  stale.hidden = !message;
}

[...main.children, updated].forEach(adorn);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => main.querySelectorAll("canvas").forEach(draw));
if (live) {
  live.addEventListener("click", () => {
    sessionStorage.paused = sessionStorage.paused !== "true";
    tick();
  });
  main.addEventListener("pointermove", () => (pointed = Date.now()));
  document.addEventListener("visibilitychange", tick);
  setInterval(tick, 250);
  tick();
}

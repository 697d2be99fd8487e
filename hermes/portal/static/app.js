// Theme, stars, refresh, copying and shortcuts. Every page reads fine without any of it.
"use strict";

const root = document.documentElement;
const find = (selector) => document.querySelector(selector);
const findAll = (selector) => [...document.querySelectorAll(selector)];
const POLL_MS = 20_000;

// This runs in <head>, so the theme is chosen before the first paint.
root.classList.add("script");
try {
  const saved = localStorage.getItem("portal-theme");
  if (saved === "light" || saved === "dark") root.dataset.theme = saved;
} catch { /* storage is blocked: follow the system */ }

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function say(text) {
  const note = element("span", {}, text);
  find("#toast").replaceChildren(note);
  setTimeout(() => note.remove(), 4000);
}

// An address made from location.origin holds no password, which fetch would refuse.
const ask = (path, options) => fetch(location.origin + underBase(path), options).catch(() => {
  throw new Error("The portal does not answer. Check that it is still running, then try again.");
});

function underBase(path) {
  const base = root.dataset.base ?? "";
  return `${path.split("?")[0]}/`.startsWith(`${base}/`) ? path : base + path;
}

async function post(path, body) {
  const headers = { "Content-Type": "application/json" };
  const reply = await ask(path, { method: "POST", headers, body: body && JSON.stringify(body) });
  const answer = await reply.json();
  if (!answer.ok) throw new Error(answer.error);
  return answer;
}

async function freshCopy() {
  const reply = await ask(location.pathname + location.search);
  return new DOMParser().parseFromString(await reply.text(), "text/html");
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
  try { localStorage.setItem("portal-theme", root.dataset.theme); } catch { /* lasts for this page */ }
}

async function toggleStar(button) {
  const { domain, id, profile } = button.dataset;
  const action = button.getAttribute("aria-pressed") === "true" ? "remove" : "add";
  const answer = await post("/favorites.json", { domain, id, profile, action });
  button.setAttribute("aria-pressed", answer.starred);
  if (answer.note) say(answer.note);
  const fresh = await freshCopy();
  find("#starred").replaceWith(fresh.querySelector("#starred"));
  if (button.closest("#favorites")) find("#favorites").replaceWith(fresh.querySelector("#favorites"));
}

async function copy(button) {
  const code = button.parentElement.querySelector("code");
  if (!navigator.clipboard) return getSelection().selectAllChildren(code); // plain HTTP off loopback
  await navigator.clipboard.writeText(code.textContent);
  say("Copied");
}

function addCopyButtons() {
  for (const holder of findAll("main :is(pre, .copyable):not(:has(.copy))")) {
    const button = element("button", { className: "icon copy", ariaLabel: "Copy", title: "Copy" });
    button.dataset.icon = "copy";
    holder.append(button);
  }
}

function revealTarget() {
  const target = find(":target") ?? document.getElementById(location.hash.slice(1));
  if (!target) return;
  for (let fold = target.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
  if (target.matches(".steps")) for (const fold of target.querySelectorAll("details")) fold.open = true;
  target.scrollIntoView();
}

function moveRow(step) {
  const rows = findAll("main a.title, main .thread > li summary, main .turn > .head .permalink").filter((each) => each.checkVisibility());
  // With no row in focus, start from the one that the address points at.
  const target = find("main :target"), focused = rows.indexOf(document.activeElement);
  const at = focused < 0 && target ? rows.findLastIndex((each) => target.contains(each)) : focused;
  rows[Math.max(0, at + step)]?.focus();
}

function turnPage(label) {
  findAll(".pager a").find((each) => each.textContent === label)?.click();
}

// While something is being read, swap in the parts of the page that nobody is using.
async function followProgress(pause) {
  if (!("busy" in document.body.dataset)) return;
  await new Promise((wake) => setTimeout(wake, pause));
  const fresh = await freshCopy();
  const inUse = find("main details[open], main :focus") || !getSelection().isCollapsed;
  if (find(".progress")) {
    if (inUse) return followProgress(pause);
    find("main").replaceWith(fresh.querySelector("main"));
    addCopyButtons();
  }
  for (const part of [".rail", ".side"]) {
    if (!find(`${part} :focus`) && find(part).innerHTML !== fresh.querySelector(part).innerHTML) find(part).replaceChildren(...fresh.querySelector(part).childNodes);
  }
  document.body.toggleAttribute("data-busy", "busy" in fresh.body.dataset);
  return followProgress(Math.min(pause * 1.5, 5000));
}

async function checkForChanges() {
  const seen = document.body.dataset;
  if ((document.hidden && seen.pulse) || find("#newer")) return;
  const { pulse } = await (await ask("/pulse.json")).json();
  if (pulse === (seen.pulse ??= pulse)) return;
  const onclick = () => location.reload();
  find(".top form").after(element("button", { id: "newer", className: "button", title: "Reload", onclick }, "Newer data"));
}

const CLICKS = {
  "#theme": switchTheme,
  "#refresh": () => post("/refresh.json").then(() => location.reload()),
  "#help": () => find("#shortcuts").showModal(),
  ".star": toggleStar,
  ".copy": copy,
};
const KEYS = {
  "/": () => openPalette(),
  "?": () => find("#help").click(),
  t: switchTheme,
  r: () => find("#refresh").click(),
  s: () => find(".actions .star")?.click(),
  j: () => moveRow(1),
  k: () => moveRow(-1),
  "[": () => turnPage("Previous"),
  "]": () => turnPage("Next"),
};

addEventListener("click", async ({ target, detail }) => {
  // The second click of a double one would land on the star that has moved into its place.
  if (detail > 1 && target.closest(".star")) return;
  for (const menu of findAll(".menu[open]")) if (!menu.contains(target)) menu.open = false;
  if (target.matches("#palette")) target.close();
  for (const [selector, act] of Object.entries(CLICKS)) {
    const button = target.closest(selector);
    try { if (button) await act(button); } catch (error) { say(error.message); }
  }
});

addEventListener("keydown", (event) => {
  if (event.key === "Escape") for (const menu of findAll(".menu[open]")) menu.open = false;
  const palette = event.key === "k" && (event.ctrlKey || event.metaKey);
  const typing = event.target.closest?.("input:not([type=radio]), select, textarea, dialog");
  const plain = !typing && !event.ctrlKey && !event.metaKey && !event.altKey;
  const act = palette ? openPalette : plain && KEYS[event.key];
  if (!act) return;
  event.preventDefault();
  act();
});

// A chart is one Tab stop, and the arrow keys move between its bars.
addEventListener("keydown", ({ key, target }) => {
  const bars = [...target.closest?.(".chart svg, .strip")?.querySelectorAll("a") ?? []];
  bars[bars.indexOf(target) + { ArrowLeft: -1, ArrowRight: 1 }[key]]?.focus();
});

// A choice by pointer applies at once. Keys change a field step by step, so they wait for Enter.
let usingKeys = false;
addEventListener("pointerdown", () => { usingKeys = false; }, true);
addEventListener("keydown", (event) => {
  usingKeys = true;
  if (event.key === "Enter" && event.target.matches?.(".filters.changed select")) event.target.form.requestSubmit();
}, true);
addEventListener("change", ({ target }) => {
  if (!target.matches(".filters :is(select, [type=date])")) return;
  const { from, to } = target.form.elements;
  if (from && to) [from.max, to.min] = [to.value || to.max, from.value || from.min];
  target.form.classList.add("changed");
  if (!usingKeys) target.form.requestSubmit();
});
// After Back, a browser restores what was chosen, which is not what the address says.
addEventListener("pageshow", ({ persisted }) => {
  if (persisted) for (const form of findAll("form.filters")) form.reset();
});
addEventListener("formdata", ({ formData }) => {
  for (const key of [...formData.keys()]) if (!formData.getAll(key).some(Boolean)) formData.delete(key);
}, true);
addEventListener("hashchange", revealTarget);
addEventListener("DOMContentLoaded", () => {
  const ignoreOffline = () => {};
  addCopyButtons();
  revealTarget();
  for (const current of findAll(":is(.side, .tabs) [aria-current]")) {
    const strip = current.closest("nav");
    strip.scrollLeft = current.offsetLeft - (strip.clientWidth - current.clientWidth) / 2;
  }
  followProgress(600).catch(ignoreOffline);
  const poll = () => checkForChanges().catch(ignoreOffline);
  poll();
  setInterval(poll, POLL_MS);
  document.addEventListener("visibilitychange", poll);
});

// Transcripts: open at the marked word, remember the switch, and add new messages as they come.
const LIVE_MS = 3000, QUIET_AFTER_MS = 30 * 60_000, MOST_ROWS = 500;

function revealWanted() {
  const wanted = find(".thread [data-wanted]");
  if (!wanted) return;
  for (let fold = wanted.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
  const hit = wanted.querySelector("mark.hit");
  if (hit) hit.scrollIntoView({ block: "center" });
  else if (!find(":target")) wanted.scrollIntoView();
}

function restoreSwitch() {
  const box = find("#hide-calls");
  if (!box) return;
  // An address that points at a message must show it.
  try { box.checked = localStorage.getItem("portal-hide-calls") === "true" && !find(".thread [data-wanted]"); } catch { /* storage is blocked */ }
  box.addEventListener("change", () => {
    try { localStorage.setItem("portal-hide-calls", box.checked); } catch { /* lasts for this page */ }
  });
}

// Compared as the server drew them, since opening a fold or adding a button changes the page.
const drawnAs = new WeakMap();
const withoutAge = (item) => item.outerHTML.replace(/(<time [^>]*?) title="[^"]*"/g, "$1");

async function addNewMessages(thread) {
  const asked = new URLSearchParams(location.search);
  for (const [key, value] of Object.entries({ collection: "messages", offset: thread.dataset.offset, limit: MOST_ROWS })) asked.set(key, value);
  const reply = await ask(`${location.pathname}?${asked}`);
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  const fresh = page.querySelector("#messages .thread");
  if (!fresh) return;
  const end = thread.getBoundingClientRect().bottom, items = [...fresh.children];
  const wasAtEnd = end > 0 && end < innerHeight + 40, height = thread.offsetHeight;
  const opened = findAll(".thread details[open][id]").map((each) => each.id);
  for (const [place, item] of items.entries()) {
    const old = thread.children[place];
    drawnAs.set(item, withoutAge(item));
    if (!old) thread.append(item);
    else if (drawnAs.get(old) !== drawnAs.get(item)) old.replaceWith(item);
  }
  while (thread.children.length > items.length) thread.lastChild.remove();
  for (const id of opened) document.getElementById(id)?.setAttribute("open", "");
  for (const part of ["#messages .tally", "#messages .thread + .pager"]) {
    const now = page.querySelector(part);
    if (now) find(part) ? find(part).replaceWith(now) : thread.after(now);
  }
  if (!("offset" in fresh.dataset)) delete thread.dataset.offset; // the rest is on a next page
  addCopyButtons();
  if (wasAtEnd && thread.offsetHeight > height) thread.lastChild.scrollIntoView({ block: "nearest" });
}

async function followThread(thread, seen) {
  while ("offset" in thread.dataset) {
    const last = [...thread.querySelectorAll("time")].at(-1);
    const isQuiet = !last || Date.now() - Date.parse(last.dateTime) > QUIET_AFTER_MS;
    await new Promise((wake) => setTimeout(wake, isQuiet ? POLL_MS : LIVE_MS));
    if (document.hidden) continue;
    try {
      const { pulse } = await (await ask("/pulse.json")).json();
      if (pulse !== seen) await addNewMessages(thread);
      seen = pulse;
    } catch { /* offline: try again */ }
  }
}

async function awaitFirstMessage() {
  for (let seen; ;) {
    await new Promise((wake) => setTimeout(wake, LIVE_MS));
    if (document.hidden) continue;
    try {
      const { pulse } = await (await ask("/pulse.json")).json();
      if (pulse !== seen && (await freshCopy()).querySelector("#messages .thread")) return location.reload();
      seen = pulse;
    } catch { /* offline: try again */ }
  }
}

addEventListener("readystatechange", () => {
  if (document.readyState !== "interactive") return;
  for (const item of findAll("#messages .thread > li")) drawnAs.set(item, withoutAge(item));
}, true);
addEventListener("DOMContentLoaded", () => {
  restoreSwitch();
  const thread = find("#messages .thread");
  if (thread) followThread(thread);
  else if (find("main[data-page=sessions] .actions .star") && find("#messages.none")) awaitFirstMessage();
});
addEventListener("load", () => requestAnimationFrame(revealWanted));

// The palette: jump to a page, or to a search hit, by keyboard.

const PALETTE_HITS = 5;
// Each may read thousands of files. Side by side they take twice as long, and fill the browser's connections.
const ASKED_IN_TURN = ["skills", "cron", "vault", "health"], TURN_MS = 1500;
let paletteChoices = [];
let paletteTimer;

function openPalette() {
  const dialog = find("#palette"), input = dialog.querySelector("input");
  if (dialog.open) return;
  input.value = "";
  input.oninput = () => paletteTyped(input);
  input.onkeydown = paletteKey;
  dialog.showModal();
  paletteTyped(input);
}

function paletteTyped(input) {
  const text = input.value.trim();
  const pages = findAll(".side div a, #starred a")
    .filter((link) => link.textContent.toLowerCase().includes(text.toLowerCase()))
    .map((link) => ({ title: link.firstChild.textContent, href: link.getAttribute("href"), kind: "Go to" }));
  const query = new URLSearchParams({ q: text });
  const choices = text ? [...pages, { title: `Search for “${text}”`, href: underBase(`/search?${query}`), kind: "All results" }] : pages;
  showChoices(choices, 0);
  clearTimeout(paletteTimer);
  if (text.length < 2) return;
  // Each domain is asked apart, so that a slow one holds up no other. Its hits go last, so no choice moves.
  async function search(kind) {
    if (choices !== paletteChoices) return;
    const address = `/search.json?${query}&domain=${kind}&limit=${PALETTE_HITS}`;
    const found = await ask(address).then((reply) => reply.json()).catch(() => ({}));
    if (!found.groups || choices !== paletteChoices) return;
    choices.push(...found.groups[kind].filter((hit) => hit.href).map((hit) => ({ ...hit, kind })));
    showChoices(choices, selectedChoice());
    return [...found.order, "docs"];
  }
  paletteTimer = setTimeout(async () => {
    const kinds = await search("sessions") ?? [];
    kinds.filter((kind) => kind !== "sessions" && !ASKED_IN_TURN.includes(kind)).forEach(search);
    for (const kind of ASKED_IN_TURN) {
      await Promise.race([search(kind), new Promise((done) => setTimeout(done, TURN_MS))]);
    }
  }, 120);
}

// Matches lie between U+0002 and U+0003. Only text nodes are made, so a hit stays text.
const withMarks = (text) => text.split(/[\x02\x03]/).map((piece, at) => (at % 2 ? element("mark", {}, piece) : piece));

function showChoices(choices, selected) {
  paletteChoices = choices;
  find("#choices").replaceChildren(...choices.map((choice, at) => element(
    "li",
    { id: `choice-${at}`, role: "option", onclick: () => go(choice) },
    element("span", {}, ...withMarks(choice.title)),
    element("span", { className: "dim" }, choice.kind),
    ...(choice.subtitle ? [element("span", { className: "sub" }, ...withMarks(choice.subtitle))] : []),
  )));
  selectChoice(selected);
}

const selectedChoice = () => Math.max(0, findAll("#choices li").findIndex((each) => each.ariaSelected === "true"));

function selectChoice(at) {
  findAll("#choices li").forEach((each, number) => { each.ariaSelected = number === at; });
  find("#palette input").setAttribute("aria-activedescendant", `choice-${at}`);
  find(`#choice-${at}`)?.scrollIntoView({ block: "nearest" });
}

function go(choice) {
  find("#palette").close();
  location.href = choice.href;
}

function paletteKey(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.isComposing || (!step && event.key !== "Enter")) return;
  event.preventDefault();
  if (step) selectChoice((selectedChoice() + step + paletteChoices.length) % paletteChoices.length);
  else go(paletteChoices[selectedChoice()]);
}

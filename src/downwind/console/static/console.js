// Keeps the page up to date with the log. All that a page shows is decided by its address, so it just asks again.
import { drawCharts } from "./charts.js";
import { morph } from "./morph.js";

const SLOWEST_MS = 60_000;
const offline = document.querySelector("#offline");
let [asked, shown, answeredAt, timer] = [0, "", new Date()];
// Changing a link between a press and its release would lose the click.
let isPressed = false;

// Without the login that a bookmark may hold, which `fetch` refuses.
const here = () => location.origin + location.pathname + location.search;

async function refresh() {
  const [mine, began] = [++asked, performance.now()];
  clearTimeout(timer);
  let text = null;
  try {
    const answer = await fetch(here(), { signal: AbortSignal.timeout(SLOWEST_MS) });
    // A proxy's own error page is not one of ours.
    text = await answer.text();
    if (!text.includes('id="notices"')) text = null;
  } catch {}
  if (mine !== asked) return;
  offline.hidden = text !== null;
  if (text === null) {
    offline.querySelector("time").textContent = answeredAt.toLocaleTimeString();
  } else if (text !== shown && !isPressed) {
    const fresh = new DOMParser().parseFromString(text, "text/html");
    [shown, document.title] = [text, fresh.title];
    // A page that has gone may come back, as when a file is renamed and renamed again.
    fresh.body.dataset.live = document.body.dataset.live;
    morph(document.body, fresh.body);
    document.dispatchEvent(new Event("refreshed"));
    drawCharts();
  }
  if (text !== null) answeredAt = new Date();
  schedule(performance.now() - began);
}

// A page that is slow to make is asked for less often, and one that nobody can see is not asked for at all.
function schedule(took = 0) {
  if (document.body.dataset.live !== "true") return;
  const pause = Math.min(Math.max(document.body.dataset.poll * 1000, 3 * took), SLOWEST_MS);
  timer = setTimeout(() => document.hidden || refresh(), pause);
}

function searched(input) {
  const address = new URL(here());
  address.searchParams.delete("page");
  input.value ? address.searchParams.set(input.name, input.value) : address.searchParams.delete(input.name);
  history.replaceState(null, "", address.pathname + address.search);
  clearTimeout(timer);
  asked++;
  timer = setTimeout(refresh, 120);
}

addEventListener("pointerdown", () => (isPressed = true));
for (const name of ["pointerup", "pointercancel", "contextmenu", "blur"]) addEventListener(name, () => (isPressed = false));
addEventListener("input", ({ target }) => target.form?.matches("[data-instant]") && searched(target));
addEventListener("submit", (event) => event.target.matches("[data-instant]") && event.preventDefault());
document.addEventListener("visibilitychange", () => document.hidden || document.body.dataset.live !== "true" || refresh());
addEventListener("pageshow", (event) => event.persisted && document.body.dataset.live === "true" && refresh());
addEventListener("popstate", () => {
  for (const input of document.querySelectorAll("[data-instant] input")) {
    input.value = new URLSearchParams(location.search).get(input.name) ?? "";
  }
  if (document.body.dataset.live === "true") refresh();
});

addEventListener("click", (event) => {
  const link = event.target.closest("a[data-stay]");
  if (link && !(event.ctrlKey || event.metaKey || event.shiftKey) && document.body.dataset.live === "true") {
    // A filter or another page of a list, which leaves the reader where they are.
    event.preventDefault();
    history.pushState(null, "", link.getAttribute("href"));
    dispatchEvent(new Event("popstate"));
    const list = link.closest(".pager")?.previousElementSibling;
    if (list?.getBoundingClientRect().top < 0) list.scrollIntoView();
  } else if (event.target.matches("[data-copy]")) {
    const command = event.target.previousElementSibling;
    // Only a page on localhost or under TLS has a clipboard. Elsewhere the command is left selected.
    getSelection().selectAllChildren(command);
    navigator.clipboard?.writeText(command.textContent).catch(() => {});
  }
});

addEventListener("keydown", (event) => {
  const search = document.querySelector("#search");
  if (event.key === "/" && search && event.target === document.body) {
    event.preventDefault();
    search.focus();
  }
});

drawCharts();
schedule();

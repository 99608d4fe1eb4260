// Keeps the dashboard current. All markup comes rendered and escaped from the server.

const REFRESH_MS = 2000;
const TYPING_PAUSE_MS = 150;
const token = new URLSearchParams(location.search).get("token");
const search = /** @type {HTMLFormElement} */ (byId("search"));
const verify = /** @type {HTMLButtonElement} */ (byId("verify"));
/** The markup in each part of the page, and the last request for it. */
const shown = new Map();
const latest = new Map();
/** The time at which the list of records begins. Empty for the newest. */
let before = "";
let typing = 0;

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} id */
async function load(id, query = "") {
  const request = Symbol();
  latest.set(id, request);
  const response = await fetch(`/${id}?${query}`, { headers: { Authorization: `Bearer ${token}` } });
  if (!response.ok) throw new Error(await response.text());
  const markup = await response.text();
  if (latest.get(id) === request && shown.get(id) !== markup) replace(byId(id), markup);
}

/**
 * Whatever the reader has opened stays open.
 * @param {HTMLElement} element
 * @param {string} markup
 */
function replace(element, markup) {
  const details = () => [...element.querySelectorAll("details")];
  const open = new Map(details().map((it) => [it.dataset.key, it.open]));
  element.innerHTML = markup;
  shown.set(element.id, markup);
  for (const it of details()) it.open = open.get(it.dataset.key) ?? false;
}

function loadRecords() {
  const fields = [...new FormData(search)].map(([name, value]) => [name, String(value)]);
  return load("records", String(new URLSearchParams([...fields, ["before", before]])));
}

/** @param {Promise<unknown>} work */
async function showing(work) {
  const failure = await work.then(
    () => null,
    (error) => error,
  );
  byId("live").textContent = failure ? `Not live: ${failure.message}` : "Live";
  byId("live").classList.toggle("off", Boolean(failure));
}

/** Nothing moves under someone who is reading a record or selecting text. */
async function refresh() {
  if (!document.hidden && getSelection()?.isCollapsed !== false) {
    const isReading = before || byId("records").querySelector("details[open]");
    await showing(Promise.all([load("overview"), isReading || loadRecords()]));
  }
  setTimeout(refresh, REFRESH_MS);
}

search.addEventListener("input", () => {
  before = "";
  clearTimeout(typing);
  typing = window.setTimeout(() => showing(loadRecords()), TYPING_PAUSE_MS);
});
search.addEventListener("submit", (event) => event.preventDefault());
byId("records").addEventListener("click", ({ target }) => {
  if (!(target instanceof HTMLButtonElement)) return;
  before = target.value;
  showing(loadRecords());
});
verify.addEventListener("click", async () => {
  verify.disabled = true;
  await showing(load("verification"));
  verify.disabled = false;
});
setTimeout(refresh, REFRESH_MS);

// Keeps the dashboard current. All markup comes rendered and escaped from the server.
"use strict";

const REFRESH_MS = 2000;
const token = new URLSearchParams(location.search).get("token");
const byId = (id) => document.getElementById(id);
const shown = new Map();
const latest = new Map();
let before = null;

async function load(id, query = "") {
  const request = Symbol();
  latest.set(id, request);
  const response = await fetch(`/${id}?${query}`, { headers: { Authorization: `Bearer ${token}` } });
  if (!response.ok) throw new Error(await response.text());
  const markup = await response.text();
  if (latest.get(id) === request && shown.get(id) !== markup) replace(byId(id), markup);
}

// Whatever the reader has opened stays open.
function replace(element, markup) {
  const open = new Set([...element.querySelectorAll("details[open]")].map((it) => it.dataset.key));
  element.innerHTML = markup;
  shown.set(element.id, markup);
  for (const it of element.querySelectorAll("details")) it.open = open.has(it.dataset.key);
}

function loadRecords() {
  const query = new URLSearchParams(new FormData(byId("search")));
  if (before) query.set("before", before);
  return load("records", query);
}

async function showing(work) {
  const failure = await work.then(() => null, (error) => error);
  byId("live").textContent = failure ? `Not live: ${failure.message}` : "Live";
  byId("live").classList.toggle("off", Boolean(failure));
}

// Nothing moves under someone who is reading a record or selecting text.
async function refresh() {
  if (!document.hidden && getSelection().isCollapsed) {
    const isReading = before || byId("records").querySelector("details[open]");
    await showing(Promise.all([load("overview"), isReading || loadRecords()]));
  }
  setTimeout(refresh, REFRESH_MS);
}

let typing;
byId("search").addEventListener("input", () => {
  before = null;
  clearTimeout(typing);
  typing = setTimeout(() => showing(loadRecords()), 150);
});
byId("search").addEventListener("submit", (event) => event.preventDefault());
byId("records").addEventListener("click", ({ target }) => {
  if (!target.matches("button")) return;
  before = target.value;
  showing(loadRecords());
});
byId("verify").addEventListener("click", async ({ target }) => {
  target.disabled = true;
  await showing(load("verification"));
  target.disabled = false;
});
setTimeout(refresh, REFRESH_MS);

// Keeps a page up to date, and shows times in the reader's zone. Every page works without it.
// It polls, as a browser allows only six streams to a host among all its tabs.

import { enhance, forgetDrafts } from "./cards.js";
import "./clicks.js";

const PAUSE_MS = 1500;
const HIDDEN_PAUSE_MS = 15000;
const STYLES = {
  minute: { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" },
  second: { month: "short", day: "numeric", hour: "numeric", minute: "2-digit", second: "2-digit" },
  clock: { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" },
};

// Each live element as the server sent it, before the reader or this script changed it.
const asSent = new WeakMap();
const connection = document.getElementById("connection");

function adopt(element) {
  asSent.set(element, element.outerHTML);
  localise(element);
  return element;
}

function localise(element) {
  for (const time of element.querySelectorAll("time")) {
    time.textContent = new Date(time.dateTime).toLocaleString([], STYLES[time.dataset.style]);
  }
}

// Only what has changed is replaced, so focus and selection stay where they are.
function update(region, fresh) {
  const old = new Map([...region.children].map((child) => [child.id, child]));
  const wanted = [...fresh.children].map((child) =>
    asSent.get(old.get(child.id)) === child.outerHTML ? old.get(child.id) : adopt(child),
  );
  for (const child of old.values()) if (!wanted.includes(child)) child.remove();
  wanted.forEach((child, at) => {
    if (region.children[at] !== child) region.insertBefore(child, region.children[at] ?? null);
  });
}

// No card is ever replaced or taken away: another's button would slide under the pointer.
function updateQuestions(region, fresh) {
  const open = new Set([...fresh.children].map((card) => card.id));
  for (const card of region.children) {
    if (open.has(card.id) || !card.matches("article:not(.closed)")) continue;
    card.classList.add("closed");
    for (const button of card.querySelectorAll("button")) button.disabled = true;
    const note = Object.assign(document.createElement("a"), {
      className: "closed-note",
      href: card.querySelector(".opener").href,
      textContent: "No longer open. See why",
    });
    card.append(note);
  }
  for (const card of [...fresh.children]) {
    if (document.getElementById(card.id)) continue;
    region.append(adopt(card));
    enhance(card, localise);
  }
}

async function refresh() {
  const response = await fetch(document.body.dataset.address ?? location.href, {
    headers: { "Holdover-Version": document.body.dataset.version },
    redirect: "manual",
    signal: AbortSignal.timeout(20000),
  });
  if (response.type === "opaqueredirect") return "You are logged out. Load the page to log in.";
  if (!response.ok) throw new Error(response.statusText);
  if (response.status === 204) return "";
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const region of document.querySelectorAll("[data-live]")) {
    const apply = region.dataset.live === "questions" ? updateQuestions : update;
    apply(region, page.getElementById(region.id));
  }
  document.title = page.title;
  Object.assign(document.body.dataset, page.body.dataset);
  return "";
}

function pause() {
  return new Promise((resume) => {
    setTimeout(resume, document.hidden ? HIDDEN_PAUSE_MS : PAUSE_MS);
    document.onvisibilitychange = resume;
  });
}

for (const element of document.querySelectorAll("[data-live] > *")) adopt(element);
localise(document);
for (const card of document.querySelectorAll("[data-draft]")) enhance(card, localise);
document.querySelector('form[action="/logout"]')?.addEventListener("submit", forgetDrafts);
while (document.body.dataset.version) {
  await pause();
  const trouble = await refresh().catch(() => "The server cannot be reached. Trying again…");
  if (connection.textContent !== trouble) connection.textContent = trouble;
}

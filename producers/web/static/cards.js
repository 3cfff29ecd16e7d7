// Opens a question's card in place, and keeps what was typed into it until it has been sent.
// A draft stays in the tab's own storage, so it outlasts other answers and a new login.

import { withStorage } from "./storage.js";

const DRAFT = "holdover-draft:";

export function enhance(card, localise) {
  if ("sent" in card.dataset) return keep(card, null);
  card.querySelector(".unsent").hidden = !draftOf(card);
  prepare(card);
  const opener = card.querySelector(".opener");
  opener?.setAttribute("aria-expanded", !card.matches(".compact"));
  opener?.addEventListener("click", async (click) => {
    if (click.ctrlKey || click.metaKey || click.shiftKey || card.matches(".closed")) return;
    click.preventDefault();
    if (card.ariaBusy || click.detail > 1) return;
    if (!card.querySelector(".body")) {
      card.ariaBusy = true;
      const body = await bodyAt(opener.href).catch(() => null);
      card.ariaBusy = null;
      if (!body) return location.assign(opener.href); // That page says what is wrong.
      card.append(body);
      localise(body);
      prepare(card);
    }
    opener.setAttribute("aria-expanded", !card.classList.toggle("compact"));
  });
}

export function forgetDrafts() {
  withStorage((storage) => {
    for (const key of Object.keys(storage)) if (key.startsWith(DRAFT)) storage.removeItem(key);
  });
}

async function bodyAt(url) {
  const response = await fetch(url, { redirect: "error", signal: AbortSignal.timeout(20000) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  return page.querySelector("article > .body");
}

function prepare(card) {
  const form = card.querySelector("form");
  if (!form) return;
  for (const field of form.querySelectorAll("[data-date]")) addCalendar(field);
  const fields = [...form.querySelectorAll("[name]:not(button, [type=hidden])")];
  const state = () => fields.map((field) => (isTick(field) ? field.checked : field.value));
  // A form that the server has sent back holds the edits already.
  const isSentBack = "edited" in form.dataset;
  const pristine = JSON.stringify(state());
  const save = () => {
    const now = JSON.stringify(state());
    keep(card, isSentBack || now !== pristine ? now : null);
  };
  const draft = isSentBack ? null : draftOf(card);
  if (draft?.length === fields.length) restore(form, fields, draft, save);
  form.addEventListener("input", save);
  save();
}

function restore(form, fields, draft, save) {
  fields.forEach((field, at) => {
    const property = isTick(field) ? "checked" : "value";
    if (field[property] === draft[at]) return;
    field[property] = draft[at];
    field.closest("details")?.setAttribute("open", "");
  });
  const notice = element("p", { className: "notice wait restored" });
  const discard = element("button", { type: "button", className: "quiet", textContent: "Discard" });
  discard.onclick = () => {
    form.reset();
    save();
    notice.replaceChildren("Your edits were discarded.");
  };
  notice.append("These are your unsent edits.", discard);
  form.before(notice);
}

// The calendar only fills in the text field, because a date field would drop what it cannot parse.
function addCalendar(field) {
  const calendar = element("input", { type: "date", ariaLabel: "Calendar", tabIndex: -1 });
  calendar.onfocus = () => (calendar.value = field.value);
  calendar.oninput = () => (field.value = calendar.value);
  const row = element("div", { className: "dated" });
  field.before(row);
  row.append(field, calendar);
  field.form.querySelector("[autofocus]")?.focus(); // Moving a field takes its focus away.
}

function draftOf(card) {
  return withStorage((storage) => JSON.parse(storage.getItem(DRAFT + card.dataset.draft)));
}

function keep(card, draft) {
  const key = DRAFT + card.dataset.draft;
  withStorage((storage) => {
    storage.removeItem(key); // If the new one does not fit, an older one must not come back.
    if (draft) storage.setItem(key, draft);
  });
  card.querySelector(".unsent")?.toggleAttribute("hidden", !draft);
}

const isTick = (field) => field.type === "checkbox" || field.type === "radio";
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

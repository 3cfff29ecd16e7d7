// Keeps the ticks in a list of operations while its rows are replaced, and ticks a whole page.

const rows = document.getElementById("rows");
const wholePage = document.getElementById("whole-page");
const ticked = new Set();
let focused = null;

const boxes = () => [...rows.querySelectorAll("[type=checkbox]")];

function show() {
  for (const box of boxes()) {
    box.checked = ticked.has(box.value);
    if (box.value === focused && document.activeElement === document.body) box.focus({ preventScroll: true });
  }
  wholePage.checked = boxes().every((box) => box.checked);
}

function note(box, isTicked) {
  if (isTicked) ticked.add(box.value);
  else ticked.delete(box.value);
}

if (wholePage) {
  wholePage.parentElement.hidden = false;
  wholePage.addEventListener("change", () => {
    for (const box of boxes()) note(box, wholePage.checked);
    show();
  });
  rows.addEventListener("change", ({ target }) => {
    note(target, target.checked);
    show();
  });
  document.addEventListener("focusin", ({ target }) => {
    focused = target.name === "id" ? target.value : null;
  });
  new MutationObserver(show).observe(rows, { childList: true });
}

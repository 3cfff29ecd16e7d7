// A card that closes, or a page that loads, can put a button under the second half of a double
// click. Such a click was not meant, so it sends no form.

import { withStorage } from "./storage.js";

const LAST_CLICK = "holdover-click";
const SAME_SPOT_PX = 5;
const SLOWEST_DOUBLE_CLICK_MS = 2000;

let last = withStorage((storage) => JSON.parse(storage.getItem(LAST_CLICK)));
let lastButton = null;

document.addEventListener("click", (click) => {
  if (!click.detail) return; // This click came from the keyboard.
  const button = click.target.closest("form[method=post] button:not([type=button])");
  const now = { at: Date.now(), x: click.clientX, y: click.clientY };
  const isRepeat =
    last &&
    now.at - last.at < SLOWEST_DOUBLE_CLICK_MS &&
    Math.hypot(now.x - last.x, now.y - last.y) < SAME_SPOT_PX;
  if (isRepeat && button && button !== lastButton) {
    click.preventDefault();
    last = null; // A third click is deliberate.
    return;
  }
  [last, lastButton] = [now, button];
  withStorage((storage) => storage.setItem(LAST_CLICK, JSON.stringify(now)));
});

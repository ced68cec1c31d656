// Asks for the server's token, and keeps it for this tab.

import { h } from "./dom.js";

// Servers under different prefixes of one host share the browser's storage.
const KEY = `tunehub-token:${new URL(".", location).pathname}`;

const input = h("input", { type: "password", autocomplete: "current-password", required: true });
const complaint = h("p.error-text");
const forget = document.getElementById("forget-token");
// A bar that waits to be used. A dialog would take the keys that the user is typing elsewhere.
const bar = h(
  "form.token",
  { hidden: true, "aria-label": "The server's token" },
  h(
    "div",
    { role: "alert" },
    h("b", "This server needs its token"),
    h("p", "It is the server's ", h("code", "TUNEHUB_TOKEN"), ". This tab keeps it until it closes."),
    complaint,
  ),
  h("label", "Token ", input),
  h("button.primary", "Continue"),
  h("button", { type: "button", onclick: () => (bar.hidden = true) }, "Not now"),
);
document.querySelector("main").before(bar);

/** Browsers that block cookies throw at any use of storage. The token then lasts until a reload. */
function stored(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}

export let token = stored((storage) => storage.getItem(KEY));

function keep(value) {
  token = value;
  forget.hidden = !value;
  stored((storage) => (value ? storage.setItem(KEY, value) : storage.removeItem(KEY)));
}

export function askForToken() {
  if (token) complaint.textContent = "The server refused that token. Check it, and try again.";
  keep(null);
  bar.hidden = false;
}

export function focusToken() {
  bar.hidden = false;
  input.focus();
}

export const tokenGiven = () =>
  new Promise((resolve) => bar.addEventListener("submit", resolve, { once: true }));

bar.onsubmit = (event) => {
  event.preventDefault();
  // A header holds bytes, and fetch throws on any character that is not one.
  keep(String.fromCharCode(...new TextEncoder().encode(input.value.trim())));
  bar.reset();
  bar.hidden = true;
  complaint.textContent = "";
};
forget.hidden = !token;
forget.onclick = () => {
  keep(null);
  location.reload();
};

// Dialogs. Each opens only on the user's own click, and gives the focus back when it closes.

import { h } from "./dom.js";
import { alertArea, attempt, button } from "./parts.js";
import { prose } from "./prose.js";

function open(title, content, actions) {
  const dialog = h(
    "dialog",
    { "aria-label": title },
    h("div.stack", h("h2", title), content, h("div.actions", actions)),
  );
  dialog.onclose = () => dialog.remove();
  addEventListener("hashchange", () => dialog.close(), { once: true });
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export function inform(title, content) {
  const close = button("Close", () => dialog.close());
  close.autofocus = true;
  const dialog = open(title, content, close);
}

/**
 * `request` sends the removal with a query. A dry run comes first, so that the user agrees to what
 * the server says will go. Resolves to whether it went.
 */
export async function confirmRemoval(title, request, extra) {
  const { summary } = await request({ dry_run: true });
  return new Promise((resolve) => {
    const refusal = alertArea();
    const remove = attempt(refusal, async () => {
      await request({ confirm: true }).catch((error) => {
        if (error.status === 401) dialog.close(); // it would cover the token's field
        throw error;
      });
      resolve(true);
      dialog.close();
    });
    const keep = button("Keep it", () => dialog.close());
    keep.autofocus = true;
    const content = [h("p", prose(summary), " This cannot be undone."), extra, refusal];
    const dialog = open(`${title}?`, content, [button(title, remove, "danger"), keep]);
    dialog.addEventListener("close", () => resolve(false));
  });
}

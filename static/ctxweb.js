"use strict";

// hx-swap="morph" changes only what differs inside its target, so scroll, focus and selection stay.
htmx.defineExtension("morph", {
  isInlineSwap: () => false,
  handleSwap(style, target, fragment) {
    if (style !== "morph") return false;
    const restoreSelection = rememberSelection();
    Idiomorph.morph(target, fragment.childNodes, {
      morphStyle: "innerHTML",
      ignoreActiveValue: document.activeElement.matches("input, textarea"),
      callbacks: {
        beforeAttributeUpdated: (name) => name !== "open",
        // data-keep marks what the user has filled: a form, or a part that was loaded on demand.
        beforeNodeMorphed: (old) => !old.hasAttribute?.("data-keep"),
      },
    });
    restoreSelection();
    htmx.process(target);
    return [];
  },
});

// A row that moves, or a figure that changes, takes the selection out of its text.
function rememberSelection() {
  const selection = getSelection();
  const { anchorNode, anchorOffset, focusNode, focusOffset, isCollapsed } = selection;
  const within = (node, offset) => Math.min(offset, node.length ?? node.childNodes.length);
  return () => {
    if (isCollapsed || !anchorNode.isConnected || !focusNode.isConnected) return;
    selection.setBaseAndExtent(
      anchorNode, within(anchorNode, anchorOffset), focusNode, within(focusNode, focusOffset),
    );
  };
}

// hx-trigger="refresh" with data-live: every 5 s, while someone can see the page.
const REFRESH_MS = 5000;
let freshAt = new Date();

function refresh() {
  if (document.hidden) return;
  for (const part of document.querySelectorAll("[data-live]")) {
    htmx.trigger(part, "refresh");
  }
}
setInterval(refresh, REFRESH_MS);
document.addEventListener("visibilitychange", refresh);

// The server's word that a button has done its job.
document.addEventListener("changed", ({ target }) => {
  target.closest("form")?.reset();
  target.closest("dialog")?.close();
  refresh();
});

function report(trouble) {
  const banner = document.getElementById("trouble");
  if (banner.textContent !== trouble) banner.textContent = trouble;
  banner.hidden = !trouble;
}

document.addEventListener("htmx:afterRequest", ({ detail }) => {
  if (!detail.successful) return;
  freshAt = new Date();
  report("");
});

for (const failure of ["htmx:sendError", "htmx:timeout"]) {
  document.addEventListener(failure, () => {
    report(`ctxweb cannot be reached. These figures are stale, from ${freshAt.toLocaleTimeString()}.`);
  });
}

document.addEventListener("htmx:responseError", ({ detail }) => {
  const outcome = detail.elt.hasAttribute("data-live")
    ? `These figures are stale, from ${freshAt.toLocaleTimeString()}.`
    : "That did not work.";
  report(`ctxweb answered ${detail.xhr.status} ${detail.xhr.statusText}. ${outcome}`);
});

const dialogHost = document.getElementById("dialog-host");

// A dialog that gives way to another closes first, so that the focus finds its way back.
dialogHost.addEventListener("htmx:beforeSwap", ({ detail }) => {
  if (detail.target === dialogHost && detail.shouldSwap) dialogHost.firstElementChild?.close();
});

dialogHost.addEventListener("htmx:afterSwap", () => {
  dialogHost.querySelector(":scope > dialog:not([open])")?.showModal();
});

// "close" does not bubble.
dialogHost.addEventListener("close", ({ target }) => {
  if (target.parentNode === dialogHost) target.remove();
}, true);

// <button data-copy="ID"> copies the text of that element.
document.addEventListener("click", async ({ target }) => {
  const button = target.closest("[data-copy]");
  if (!button || button.textContent === "Copied") return;
  const source = document.getElementById(button.dataset.copy);
  // Browsers keep the clipboard from plain http on another host; there the text is left selected.
  if (!navigator.clipboard) return getSelection().selectAllChildren(source);
  await navigator.clipboard.writeText(source.textContent);
  const label = button.textContent;
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = label), 1500);
});

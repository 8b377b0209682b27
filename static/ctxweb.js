"use strict";

// A translated sentence, with its %(names)s filled in.
const filled = (sentence, values) =>
  sentence.replace(/%\((\w+)\)s/g, (_, name) => values[name].toLocaleString("en"));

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
        beforeAttributeUpdated: (name, node) => name !== "open" && !(name === "tabindex" && node.tabIndex < 0),
        // data-keep marks what the user has filled: a form, or a part that was loaded on demand.
        // data-unchanged stands for a part that the server has not worked out again.
        beforeNodeMorphed: (old, sent) =>
          !old.hasAttribute?.("data-keep") && !sent.hasAttribute?.("data-unchanged"),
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

// data-unsaved marks a change that would be lost with the page or the dialog that holds it.
const unsaved = () => document.querySelector("[data-unsaved]");

addEventListener("beforeunload", (event) => unsaved() && event.preventDefault());

// A form with data-draft is unsaved while it differs from what the server sent.
function markDraft(form) {
  const differs = (field) => field.type === "radio"
    ? field.checked !== field.defaultChecked
    : field.value !== (field.defaultValue ?? field.value);
  if (form?.hasAttribute("data-draft")) form.toggleAttribute("data-unsaved", [...form].some(differs));
}

// The fields of a form that were changed after it was sent, which its answer knows nothing of.
const typedSince = new WeakMap();

document.addEventListener("htmx:beforeSend", ({ detail }) => typedSince.set(detail.elt, new Set()));

document.addEventListener("input", ({ target }) => {
  typedSince.get(target.form)?.add(target);
  markDraft(target.form);
});

// The server's word that a button has done its job.
document.addEventListener("changed", ({ target }) => {
  const form = target.closest("form");
  if (!typedSince.get(form)?.size) form?.reset();
  markDraft(form);
  target.closest("dialog")?.close();
  refresh();
});

// The first click of two may have moved another button under the pointer.
document.addEventListener("click", (event) => {
  if (event.detail < 2 || !event.target.closest("button")) return;
  event.preventDefault();
  event.stopPropagation();
}, true);

// When what has the focus is taken away, the part around it gets it, and Tab goes on from there.
let focusPath = [];
document.addEventListener("focusin", (event) => (focusPath = event.composedPath()));

function keepFocus() {
  if (document.activeElement !== document.body || focusPath[0]?.isConnected) return;
  const place = focusPath.map((node) => node.id && document.getElementById(node.id)).find(Boolean);
  if (place?.tabIndex < 0) place.tabIndex = -1;
  place?.focus({ preventScroll: true });
}
document.addEventListener("htmx:afterSettle", () => setTimeout(keepFocus));

function show(banner, text) {
  if (banner.textContent !== text) banner.textContent = text;
  banner.hidden = !text;
}

const [trouble, signedOut, failure] = ["trouble", "signed-out", "failure"].map((id) => document.getElementById(id));
const banners = trouble.parentElement;

// An open dialog covers the page, so a message goes into it.
const inFront = (banner) => (dialogHost.querySelector("dialog[open]") ?? banners).appendChild(banner);

// A failed refresh is forgotten with the next good one. A failed action stays until another succeeds.
function report({ elt, requestConfig }, reason) {
  if (elt.hasAttribute("data-live")) {
    const time = freshAt.toLocaleTimeString(document.documentElement.lang);
    show(trouble, filled(gettext("%(reason)s These figures are stale, from %(time)s."), { reason, time }));
  } else {
    const saves = requestConfig.verb === "post" && elt.matches("[data-card]");
    const outcome = saves ? gettext("Not saved.") : gettext("That did not work.");
    show(inFront(failure), `${outcome} ${reason}`);
  }
}

document.addEventListener("htmx:afterRequest", ({ detail }) => {
  if (!detail.successful) return;
  freshAt = new Date();
  show(trouble, "");
  signedOut.hidden = true;
  if (!detail.requestConfig.elt.hasAttribute("data-live")) show(failure, "");
});

for (const type of ["htmx:sendError", "htmx:timeout"]) {
  document.addEventListener(type, ({ detail }) => report(detail, gettext("ctxweb cannot be reached.")));
}

document.addEventListener("htmx:responseError", ({ detail }) => {
  const { xhr } = detail;
  const isOurs = xhr.getResponseHeader("Content-Type")?.startsWith("application/json");
  const reason = isOurs && JSON.parse(xhr.responseText).detail;
  report(detail, reason || filled(gettext("The server answered %(status)s."), xhr));
});

// Going to the sign-in page would lose what is unsaved, or ask about it at every refresh.
document.addEventListener("htmx:beforeOnLoad", (event) => {
  if (event.detail.xhr.status !== 401 || !unsaved()) return;
  event.preventDefault();
  if (signedOut.hidden || !event.target.hasAttribute("data-live")) inFront(signedOut).hidden = false;
});

const dialogHost = document.getElementById("dialog-host");

const mayClose = () => !dialogHost.querySelector("[data-unsaved]") || confirm(gettext("Discard your unsaved changes?"));

// data-leaves marks a button that takes its dialog away without saying so, as Escape does.
dialogHost.addEventListener("click", (event) => {
  if (!event.target.closest("[data-leaves]") || mayClose()) return;
  event.preventDefault();
  event.stopPropagation();
}, true);

// Not on "cancel", which a browser lets a page refuse only once in a row.
document.addEventListener("keydown", (event) => {
  const [dialog, above] = dialogHost.querySelectorAll("dialog[open]");
  if (event.key !== "Escape" || event.isComposing || !dialog || above) return;
  if (event.target.type === "search" && event.target.value) return; // there it clears the field
  if (!mayClose()) event.preventDefault();
});

// A dialog holds still while it saves: a second click or a late tick would be lost with it.
dialogHost.addEventListener("htmx:beforeSend", ({ detail }) => {
  if (detail.requestConfig.verb !== "post") return;
  const [dialog, focused] = [dialogHost.firstElementChild, document.activeElement];
  dialog.inert = true;
  detail.xhr.addEventListener("loadend", () => {
    if (detail.xhr.status === 200 && detail.xhr.getResponseHeader("HX-Redirect")) return; // the page is leaving
    dialog.inert = false;
    const next = dialog.querySelector("[data-attention]") ?? document.getElementById(focused.id) ?? focused;
    if (dialog.open) next.focus();
  });
});

// A dialog that gives way to another closes first, so that the focus finds its way back.
dialogHost.addEventListener("htmx:beforeSwap", ({ detail }) => {
  if (detail.target === dialogHost && detail.shouldSwap) dialogHost.firstElementChild?.close();
});

dialogHost.addEventListener("htmx:afterSwap", () => {
  dialogHost.querySelector(":scope > dialog:not([open])")?.showModal();
});

// "close" does not bubble.
dialogHost.addEventListener("close", ({ target }) => {
  if (target.parentNode !== dialogHost) return;
  target.remove();
  show(failure, "");
  banners.append(signedOut, failure);
}, true);

// <button data-copy="ID"> copies the text of that element.
document.addEventListener("click", async ({ target }) => {
  const button = target.closest("[data-copy]");
  if (!button || button.textContent === gettext("Copied")) return;
  const source = document.getElementById(button.dataset.copy);
  // Browsers keep the clipboard from plain http on another host; there the text is left selected.
  if (!navigator.clipboard) return getSelection().selectAllChildren(source);
  await navigator.clipboard.writeText(source.textContent);
  const label = button.textContent;
  button.textContent = gettext("Copied");
  setTimeout(() => (button.textContent = label), 1500);
});

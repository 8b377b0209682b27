"use strict";

const cardOf = (element) => element.closest("[data-card]");

document.addEventListener("input", ({ target }) => {
  cardOf(target)?.setAttribute("data-unsaved", "");
  target.removeAttribute("aria-invalid");
  document.getElementById(`${target.id}-error`)?.classList.add("edited");
  const route = target.closest(".route");
  if (!route) return;
  const provider = route.querySelector(".route-provider select").value;
  route.querySelector(".route-model input").setAttribute("list", `models-of-${provider}`);
  forgetTest(route);
});

// A result, also one that is still on its way, is about the route as it was.
function forgetTest(route) {
  htmx.trigger(route.querySelector("[hx-post]"), "htmx:abort");
  route.querySelector(".probe").replaceChildren();
}

// An answer redraws its card as it was sent, without what has been typed since.
document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  const { elt: card, verb, triggeringEvent } = detail.requestConfig;
  const typed = typedSince.get(card);
  if (verb !== "post" || !card.matches("[data-card]") || !typed.size || !detail.shouldSwap) return;
  const button = triggeringEvent.submitter;
  if (button?.name === "action") { // it may move rows, so it is done again on the card as it is now
    detail.shouldSwap = false;
    return button.click();
  }
  const focused = document.activeElement;
  const caret = [focused.selectionStart, focused.selectionEnd];
  detail.xhr.addEventListener("loadend", () => {
    typed.forEach(typeAgain);
    const field = document.getElementById(focused.id);
    field?.focus();
    if (field?.type === "text") field.setSelectionRange(...caret);
  });
});

function typeAgain({ id, value, checked }) {
  const field = document.getElementById(id);
  if (field) Object.assign(field, { value, checked }).dispatchEvent(new Event("input", { bubbles: true }));
}

// An import redraws every card, except those that the user is still working on.
document.addEventListener("htmx:oobBeforeSwap", ({ detail }) => {
  if (detail.target.hasAttribute("data-unsaved")) detail.shouldSwap = false;
});

// A provider's panel tells the server whether it is open, so that a redraw leaves it so.
document.addEventListener("toggle", ({ target }) => {
  const field = target.querySelector("[data-open]");
  if (field) field.value = target.open;
}, true);

// The chain offers a provider as soon as it is saved, without a redraw that could lose typing.
function offerProviders() {
  const names = Array.from(document.getElementById("provider-names").options, ({ value }) => value);
  for (const select of document.querySelectorAll(".route-provider select")) {
    const chosen = select.value;
    const offered = names.includes(chosen) ? names : [chosen, ...names];
    select.replaceChildren(...offered.map((name) => new Option(name || gettext("Choose…"), name)));
    select.value = chosen;
  }
}

// A provider that the saved chain names can be neither renamed nor removed.
function markChain() {
  const chain = Array.from(document.getElementById("saved-chain").options, ({ value }) => value);
  for (const provider of document.querySelectorAll(".provider")) {
    const inChain = provider.toggleAttribute("data-in-chain", chain.includes(provider.dataset.name));
    provider.querySelector(".provider-name input")?.toggleAttribute("readonly", inChain);
  }
}
markChain();

document.addEventListener("htmx:afterSwap", ({ target }) => {
  if (target.id === "providers") {
    offerProviders();
    document.querySelectorAll(".route:has(.probe)").forEach(forgetTest);
  }
  markChain();
  target.querySelector("[data-attention]")?.focus();
});

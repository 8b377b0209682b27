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
  route.querySelector(".probe").replaceChildren();
});

addEventListener("beforeunload", (event) => {
  if (document.querySelector("[data-unsaved]")) event.preventDefault();
});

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
    select.replaceChildren(...offered.map((name) => new Option(name || "Choose…", name)));
    select.value = chosen;
  }
}

document.addEventListener("htmx:afterSwap", ({ target }) => {
  if (target.id === "providers") offerProviders();
  target.querySelector("[data-attention]")?.focus();
});

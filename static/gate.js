"use strict";

// The gate dialog. `off` is its only state: the tree, the footer and the form are drawn from it.
function setUpGate(dialog) {
  const part = (name) => dialog.querySelector(`#gate-${name}`);
  const form = part("form");
  const keysIn = (field) => Object.keys(JSON.parse(form.elements[field].value));
  const off = new Set(keysIn("selections"));
  const groups = [...dialog.querySelectorAll("tbody")].map(readGroup);
  const items = groups.flatMap((group) => group.items);
  const byRow = new Map([...groups, ...items].map((entry) => [entry.row, entry]));
  const isLocked = () => "locked" in dialog.dataset;
  const isOff = (item) => !item.locked && item.keys.some((key) => off.has(key));
  const within = (group) => group.items.filter((item) => item.matches && !item.locked);
  let current; // the one row that Tab stops at

  function draw() {
    for (const item of items) {
      item.box.checked = !isOff(item);
      update(item.box, "ariaDisabled", isLocked() || item.locked);
      item.row.classList.toggle("off", isOff(item));
      update(item.row, "hidden", !item.matches || item.group.row.ariaExpanded === "false");
    }
    groups.forEach(drawGroup);
    if (groups.length) part("no-match").hidden = groups.some((group) => !group.row.hidden);
    if (!current || current.hidden) moveTo(shownRows()[0]);
    for (const name of ["unused", "full", "apply"]) part(name).disabled = isLocked();
    part("total").textContent = describeTrim(items, items.filter(isOff));
    const selections = Object.fromEntries([...off].map((key) => [key, false]));
    form.elements.selections.value = JSON.stringify(selections);
    const saved = keysIn("base");
    form.toggleAttribute("data-unsaved", saved.length !== off.size || !saved.every((key) => off.has(key)));
  }

  function drawGroup(group) {
    const members = within(group);
    const on = members.filter((item) => !isOff(item)).length;
    const hidden = group.items.filter(isOff).length;
    group.box.checked = on === members.length;
    group.box.indeterminate = on > 0 && on < members.length;
    group.box.ariaDisabled = isLocked() || !members.length;
    group.row.hidden = !group.items.some((item) => item.matches);
    const tally = off.has(group.key) ? gettext("%(hidden)s off, and any added later")
      : hidden ? gettext("%(hidden)s of %(all)s off") : "%(all)s";
    update(group.tally, "textContent", filled(tally, { hidden, all: group.items.length }));
  }

  // What was off only through a group or a namespace that now opens stays off, by its own name.
  function switchOn(chosen) {
    const staying = items.filter((item) => isOff(item) && !chosen.includes(item));
    const opened = new Set(chosen.flatMap((item) => item.keys));
    for (const key of opened) off.delete(key);
    for (const item of staying) if (!isOff(item) && !opened.has(item.key)) off.add(item.key);
  }

  // Under a filter, a group's box stands for the rows that match, and for no later member.
  async function toggle(entry) {
    const group = entry.group ?? entry;
    const chosen = entry === group ? within(group) : [entry];
    const whole = entry === group && group.items.every((item) => item.matches);
    if (chosen.some(isOff)) return switchOn(chosen);
    const critical = chosen.filter((item) => item.critical);
    const needsAsking = critical.length || (whole && group.critical);
    if (needsAsking && !(await confirmed(entry, critical, whole))) return;
    for (const item of chosen) whole ? off.delete(item.key) : off.add(item.key);
    if (whole) off.add(group.key);
  }

  function confirmed(entry, critical, whole) {
    const question = part("confirm");
    const names = new Intl.ListFormat(document.documentElement.lang).format(critical.map((item) => item.name));
    part("question").textContent = filled(gettext("Switch off %(name)s?"), entry);
    part("risk").textContent = [
      names && filled(gettext("The agent can hardly do its work without %(names)s."), { names }),
      whole && gettext("This also hides whatever joins the group later, critical or not."),
    ].filter(Boolean).join(" ");
    question.returnValue = "";
    question.showModal();
    return new Promise((resolve) => {
      question.addEventListener("close", () => resolve(question.returnValue === "off"), { once: true });
    });
  }

  function trimUnused() {
    const steps = Number(part("unused").dataset.steps);
    if (!steps) return (part("basis").textContent = gettext("This workspace has no steps to judge by yet."));
    if (!dialog.querySelector("[data-judged]")) {
      return (part("basis").textContent = gettext("This workspace has too few steps with these tools to judge by. Nothing was switched off."));
    }
    const before = items.filter(isOff).length;
    const trim = (isNeedless) => {
      for (const item of items.filter((item) => item.matches && !isOff(item) && isNeedless(item))) off.add(item.key);
    };
    trim((item) => item.unused && !item.loadsDeferred);
    const deferredRemain = items.some((item) => item.deferred && !isOff(item));
    trim((item) => item.unused && !deferredRemain);
    trim((item) => item.instructs && isUnusedServer(item.group));
    const count = items.filter(isOff).length - before;
    const basis = filled(ngettext("%(steps)s step", "%(steps)s steps", steps), { steps });
    part("basis").textContent = filled(ngettext(
      "Switched off %(count)s more item that this workspace never used in %(basis)s.",
      "Switched off %(count)s more items that this workspace never used in %(basis)s.",
      count,
    ), { count, basis });
  }

  function isUnusedServer(group) {
    const tools = group.items.filter((item) => !item.instructs);
    return tools.length && tools.every((item) => item.unused && isOff(item));
  }

  // The ticks follow a merge, and a session that still waits takes the new default.
  // Reset leaves alone ticks that are unsaved.
  function followDefault(wasReset) {
    const { newBase, ticks } = form.elements.template_base.dataset;
    if (newBase) form.elements.base.value = newBase;
    const next = ticks ?? (wasReset && form.hasAttribute("data-unsaved") ? null : newBase);
    if (!next) return;
    off.clear();
    for (const key of Object.keys(JSON.parse(next))) off.add(key);
  }

  function filter() {
    const words = part("filter").value.toLowerCase().split(/\s+/);
    for (const item of items) item.matches = words.every((word) => item.words.includes(word));
    for (const group of groups) group.row.ariaExpanded = true;
  }

  function shownRows() {
    return [...dialog.querySelectorAll("tbody tr:not([hidden])")];
  }

  function moveTo(row) {
    if (!row) return;
    if (current) byRow.get(current).box.tabIndex = -1;
    current = row;
    byRow.get(row).box.tabIndex = 0;
  }

  function navigate(event) {
    const entry = byRow.get(event.target.closest("tr"));
    const rows = shownRows();
    const at = rows.indexOf(entry?.row);
    const last = rows.length - 1;
    const leads = { ArrowDown: at + 1, ArrowUp: at - 1, PageDown: at + 10, PageUp: at - 10, Home: 0, End: last };
    if (event.key in leads) {
      byRow.get(rows[Math.max(0, Math.min(last, leads[event.key]))])?.box.focus();
    } else if (event.key === "ArrowLeft" && entry.group) {
      entry.group.box.focus();
    } else if (["ArrowLeft", "ArrowRight"].includes(event.key) && !entry.group) {
      entry.row.ariaExpanded = event.key === "ArrowRight";
      draw();
    } else return;
    event.preventDefault();
  }

  function on(element, type, change) {
    element?.addEventListener(type, (event) => {
      change(event);
      draw();
    });
  }

  const tree = dialog.querySelector(".tree");
  tree?.addEventListener("keydown", navigate);
  tree?.addEventListener("focusin", ({ target }) => moveTo(target.closest("tbody tr")));
  on(tree, "change", ({ target }) => {
    if (target.ariaDisabled !== "true") toggle(byRow.get(target.closest("tr"))).then(draw);
  });
  for (const { row } of groups) {
    on(row.querySelector(".twist"), "click", () => (row.ariaExpanded = row.ariaExpanded === "false"));
  }
  on(part("filter"), "input", filter);
  part("filter").addEventListener("keydown", (event) => event.key === "ArrowDown" && navigate(event));
  on(part("unused"), "click", trimUnused);
  on(part("full"), "click", () => off.clear());
  part("full").addEventListener("click", () => form.requestSubmit());
  on(part("force"), "click", () => {
    delete dialog.dataset.locked;
    form.elements.forced.value = true;
    part("filter").focus();
  });
  on(part("template"), "htmx:afterSwap", ({ detail }) => followDefault(detail.requestConfig.formData.get("reset") === "true"));
  draw();
  makeMovable(dialog, part("grip"), part("corner"));
}

// Even the same value would have the browser lay out hundreds of rows again.
function update(element, property, value) {
  if (String(element[property]) !== String(value)) element[property] = value;
}

function readGroup(body) {
  const [row, ...rows] = body.rows;
  const group = {
    row,
    box: row.querySelector("input"),
    tally: row.querySelector(".tally"),
    key: `group:${body.dataset.group}`,
    name: row.querySelector("label").textContent,
    critical: "critical" in body.dataset,
  };
  group.items = rows.map((row) => ({
    row,
    group,
    box: row.querySelector("input"),
    key: row.dataset.key,
    keys: JSON.parse(row.dataset.keys), // each one hides it
    name: row.querySelector("label").textContent,
    words: `${row.dataset.key} ${group.name} ${row.cells[1].textContent}`.toLowerCase(),
    characters: Number(row.dataset.characters),
    tokens: Number(row.dataset.tokens),
    critical: "critical" in row.dataset,
    locked: "locked" in row.dataset,
    unused: "unused" in row.dataset,
    deferred: "deferred" in row.dataset,
    loadsDeferred: "loadsDeferred" in row.dataset,
    instructs: "instructs" in row.dataset,
    matches: true,
  }));
  return group;
}

function describeTrim(all, trimmed) {
  const counted = trimmed.length ? trimmed : all;
  const total = (field) => counted.reduce((sum, item) => sum + item[field], 0);
  const items = filled(ngettext("%(count)s item", "%(count)s items", counted.length), { count: counted.length });
  const sentence = trimmed.length
    ? gettext("trimmed %(items)s, about %(characters)s fewer characters (%(tokens)s tokens) per step")
    : gettext("everything on: %(items)s, about %(tokens)s tokens per step");
  return filled(sentence, { items, characters: total("characters"), tokens: total("tokens") });
}

// It is dragged by its head and resized by its corner. The arrow keys on `grip` do both.
function makeMovable(dialog, grip, corner) {
  const STEP = 24;
  const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

  function move(from, dx, dy) {
    dialog.style.margin = 0;
    dialog.style.left = `clamp(0px, ${from.x + dx}px, 100% - ${dialog.offsetWidth}px)`;
    dialog.style.top = `clamp(0px, ${from.y + dy}px, 100% - ${dialog.offsetHeight}px)`;
  }

  function resize(from, dx, dy) {
    dialog.style.width = `${from.width + dx}px`;
    dialog.style.height = `${from.height + dy}px`;
    move(from, 0, 0);
  }

  for (const [handle, change] of [[grip.closest("header"), move], [corner, resize]]) {
    handle.addEventListener("pointerdown", (down) => {
      if (down.button || ![null, grip].includes(down.target.closest("button"))) return;
      const from = dialog.getBoundingClientRect();
      handle.setPointerCapture(down.pointerId);
      handle.onpointermove = (to) => change(from, to.clientX - down.clientX, to.clientY - down.clientY);
    });
    handle.addEventListener("lostpointercapture", () => (handle.onpointermove = null));
  }

  grip.addEventListener("keydown", (event) => {
    if (!(event.key in ARROWS)) return;
    event.preventDefault();
    const [dx, dy] = ARROWS[event.key];
    (event.shiftKey ? resize : move)(dialog.getBoundingClientRect(), dx * STEP, dy * STEP);
  });
}

dialogHost.addEventListener("htmx:afterSwap", ({ target }) => {
  if (target === dialogHost && target.firstElementChild?.id === "gate") {
    setUpGate(target.firstElementChild);
  }
});

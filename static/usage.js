"use strict";

// Days are the viewer's, and only the browser knows where that is.
const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
document.cookie = `ctxweb_zone=${zone}; path=/; max-age=34560000; samesite=lax`;
// By then htmx listens for a refresh.
addEventListener("load", () => document.getElementById("dates").dataset.zone === zone || refresh());

// Dates that are being typed outlast a refresh.
document.addEventListener("input", ({ target }) => target.closest("#dates")?.setAttribute("data-keep", ""));

// What every page has: the theme, times in the user's zone, confirmations, selection and live updates.

const all = (selector) => [...document.querySelectorAll(selector)];
const root = document.documentElement;

function showTimes() {
  const timeZone = localStorage.getItem("cronhop-zone") || undefined;
  // Swedish writes dates as ISO 8601 does.
  const format = (date, zone) => date.toLocaleString("sv", { timeZone: zone, timeZoneName: "shortOffset" }).replace(/GMT(\+0$)?/, "UTC");
  for (const time of all("time")) {
    const date = new Date(time.dateTime);
    time.title = [...new Set([format(date), format(date, "UTC")])].join("\n");
    if (time.classList.contains("exact")) time.textContent = format(date, timeZone);
  }
}

const selected = () => all("[name=jobs]:checked").length > 0;

function showSelection() {
  for (const button of all("[data-needs-selection]")) button.disabled = !selected();
  for (const note of all("#held")) note.hidden = !selected();
}

document.addEventListener("click", ({ target }) => {
  if (target.closest("[data-toggle-theme]")) {
    root.dataset.bsTheme = root.dataset.bsTheme === "dark" ? "light" : "dark";
    localStorage.setItem("cronhop-theme", root.dataset.bsTheme);
  }
  if (target.closest("[data-toggle-zone]")) {
    localStorage.setItem("cronhop-zone", localStorage.getItem("cronhop-zone") ? "" : "UTC");
    showTimes();
  }
});

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-select-all]")) for (const box of all("[name=jobs]")) box.checked = target.checked;
  if (target.matches("[data-submit-on-change] select")) target.form.requestSubmit();
  if (target.matches("[data-refresh]")) {
    localStorage.setItem("cronhop-refresh", target.value);
    scheduleRefresh();
  }
  showSelection();
});

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

// Live regions are replaced from a fresh copy of the page. They hold still while the user selects something.

const refreshSeconds = () => localStorage.getItem("cronhop-refresh") ?? "5";
const isHeld = () => document.hidden || selected() || !getSelection().isCollapsed;
const focusable = (region) => [...region.querySelectorAll("a, button, input:not([type=hidden]), [tabindex]")];
let timer;

function scheduleRefresh() {
  clearTimeout(timer);
  const seconds = all("[data-changing]").length ? 1 : Number(refreshSeconds());
  if (seconds && all("[data-live]").length) timer = setTimeout(() => refresh().finally(scheduleRefresh), seconds * 1000);
}

async function refresh() {
  if (isHeld()) return;
  const response = await fetch(location.href).catch(() => null);
  if (response?.redirected) return location.reload();
  document.getElementById("stale").hidden = response !== null && response.status < 500;
  if (!response?.ok) return;
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  if (isHeld()) return;
  for (const region of all("[data-live]")) {
    const replacement = fresh.getElementById(region.id);
    if (replacement) replace(region, replacement);
  }
  showTimes();
  showSelection();
}

function replace(region, replacement) {
  // Keyboard focus stays on the same control, and never moves to a different one.
  const identity = (control) => control?.href ?? `${control?.form?.action} ${control?.value} ${control?.textContent}`;
  const successor = region.contains(document.activeElement)
    ? focusable(replacement).find((each) => identity(each) === identity(document.activeElement))
    : null;
  const scrolled = [...region.querySelectorAll("pre")].map((each) => each.scrollTop);
  region.replaceWith(replacement);
  replacement.querySelectorAll("pre").forEach((each, index) => (each.scrollTop = scrolled[index] ?? 0));
  successor?.focus({ preventScroll: true });
}

for (const select of all("[data-refresh]")) select.value = refreshSeconds();
document.querySelector(".is-invalid")?.focus();
showTimes();
showSelection();
scheduleRefresh();

// Shows the fields that apply, and reads the schedule back as it is typed.

const form = document.getElementById("job-form");
const preview = document.getElementById("preview");
const KINDS = ["cron", "every", "delay", "at"];
const value = (name) => form.elements[name].value.trim();
const show = (name, shown) => (form.querySelector(`[data-field=${name}]`).hidden = !shown);
let asked, timer;

function update() {
  for (const kind of KINDS) show(kind, kind === value("kind"));
  show("script", form.dataset.scriptHandlers.split(" ").includes(value("handler")));
  form.elements.handler.setAttribute("list", `handlers-${value("app")}`);
  clearTimeout(timer);
  timer = setTimeout(readBack, 150);
}

async function readBack() {
  const fields = [value("kind"), "timezone", "jitter", "start_at", "end_at"].filter(Boolean);
  const query = new URLSearchParams([...fields.map((name) => [name, value(name)]), ["job", `${value("app")}/${value("name")}`]]);
  const url = (asked = `${form.dataset.preview}?${query}`);
  const isBlank = value("kind") && !value(value("kind"));
  const answer = isBlank ? { reading: "", fires: [] } : await (await fetch(url)).json();
  if (url !== asked) return;
  const [reading, list] = preview.children;
  reading.textContent = answer.reading;
  reading.classList.toggle("text-danger-emphasis", Boolean(answer.is_wrong));
  list.replaceChildren(...answer.fires.map((fire) => Object.assign(document.createElement("li"), { textContent: fire })));
}

form.addEventListener("input", update);
update();

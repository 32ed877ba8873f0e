// The views, the slider and the keys.
const { sections, layouts, frames, curve, rises, plane, scatter } = JSON.parse(find("#data").textContent);
const [header, slider, lastStep] = [find("header"), find("#slider"), frames.at(-1).step];
const sheets = makeSheets(layouts, new Map(Object.values(sections).flat().map(([name, , , from]) => [name, from])));

function article([result, text, meaning, from]) {
  const tables = [sheets.figure(result, "result"), ...from.map(([name]) => sheets.figure(name, "operand"))];
  const heading = [make("h3", {}, `${result} = ${text}`), make("p", {}, meaning)];
  return make("article", {}, ...heading, make("div", { className: "sheets" }, ...tables));
}

const belowHeader = (section) => section.getBoundingClientRect().top - header.offsetHeight;

function buildView([title, formulas]) {
  const verdict = title === "Check" ? [make("p", { id: "verdict" })] : [];
  const section = make("section", {}, make("h2", {}, title), ...verdict, ...formulas.map(article));
  // scrollIntoView would also scroll a notebook that holds this page.
  const button = make("button", { onclick: () => scrollBy(0, belowHeader(section)) }, title);
  find("main").append(section);
  find("nav").append(button);
  return { section, button };
}

function markView() {
  const current = views.findLast(({ section }) => belowHeader(section) < 40) ?? views[0];
  for (const view of views) view.button.ariaCurrent = view === current ? "true" : null;
}

function onResize() {
  document.documentElement.style.setProperty("--header", `${header.offsetHeight}px`);
  markView();
}

function listRises() {
  const link = ({ step, warning }, k) => warning && make("button", { onclick: () => show(k) }, step);
  const links = frames.map(link).filter(Boolean);
  const times = rises.length > 1 ? `${rises.length} steps` : "1 step";
  const reach = links.length ? `. The slider stops at ${links.length} of them: ` : ", which the slider skips.";
  find("#rises").append(`The loss rose at ${times}${links.length < rises.length ? reach : ": "}`, ...links);
}

function show(position) {
  slider.value = position;
  const frame = frames[slider.value];
  find("#step").textContent = slider.ariaValueText = `Step ${frame.step} of ${lastStep}`;
  for (const part of ["change", "warning", "verdict"]) find(`#${part}`).textContent = frame[part];
  sheets.show(frame.sheets);
  for (const chart of charts) chart(frame);
}

function onKey(event) {
  if (event.key === "Escape") {
    sheets.unpin();
    event.target.closest("td")?.blur();
  }
  const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!move || event.defaultPrevented || isShortcut(event)) return;
  event.preventDefault();
  show(slider.valueAsNumber + move);
}

const views = Object.entries(sections).map(buildView);
const charts = [lossChart(curve, rises)];
if (plane) charts.push(planeChart(plane));
if (scatter) charts.push(scatterChart(scatter, frames[0]));
find("#plane").hidden = !plane;
find("#scatter").hidden = !scatter;
find("#warning").hidden = !frames.some((frame) => frame.warning);
if (rises.length) listRises();
if (frames.length < lastStep) {
  find("#skips").append(`The slider stops at only ${frames.length} of the ${lastStep} steps, to keep the page light.`);
}
slider.max = frames.length - 1;
slider.oninput = () => show(slider.value);
find("#unpin").onclick = sheets.unpin;
document.onkeydown = onKey;
document.onscroll = markView;
new ResizeObserver(onResize).observe(header); // in a notebook, nothing has a size yet
show(0);

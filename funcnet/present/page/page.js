// This builds the views, and wires up the slider, the Play button and the keys.
const { sections, layouts, frames, curve, rises, plane, scatter } = JSON.parse(find("#data").textContent);
const [header, slider, lastStep] = [find("header"), find("#slider"), frames.at(-1).step];
const losses = unpack(curve.losses);
const formulas = Object.values(sections).flat().map(([name, text, , from, product]) => [name, { text, from, product }]);
const sheets = makeSheets(layouts, new Map(formulas));
let playing = null;

function article([result, text, meaning, from]) {
  const tables = [sheets.figure(result, "result"), ...from.map(([name]) => sheets.figure(name, "operand"))];
  const heading = [make("h3", {}, `${result} = ${text}`), make("p", {}, meaning)];
  if (result === "loss") heading.push(make("p", { id: "vanished" }));
  return make("article", {}, ...heading, make("div", { className: "sheets" }, ...tables));
}

function addSection([title, formulas]) {
  const verdict = title === "Check" ? [make("p", { id: "verdict" })] : [];
  find("main").append(make("section", {}, make("h2", { tabIndex: -1 }, title), ...verdict, ...formulas.map(article)));
}

const belowHeader = (section) => section.getBoundingClientRect().top - header.offsetHeight;

function viewOf(section) {
  const heading = section.querySelector("h2");
  const onclick = () => {
    scrollBy(0, belowHeader(section)); // scrollIntoView would also scroll a notebook that holds this page
    heading.focus({ preventScroll: true }); // so that Tab goes on from here
  };
  return { section, button: find("nav").appendChild(make("button", { onclick }, heading.textContent)) };
}

function markView() {
  const current = views.findLast(({ section }) => belowHeader(section) < 40) ?? views[0];
  for (const view of views) view.button.ariaCurrent = view === current ? "true" : null;
  document.body.classList.toggle("on-network", current.section.id === "network");
}

function onResize() {
  document.documentElement.style.setProperty("--header", `${header.offsetHeight}px`);
  markView();
}

// Every rise is listed, as a button if the slider stops at it.
function listRises() {
  const positions = new Map(frames.map(({ step }, k) => [step, k]));
  const entry = (step) =>
    positions.has(step) ? make("button", { onclick: () => goTo(positions.get(step)) }, step) : make("span", {}, step);
  const times = rises.length > 1 ? `${rises.length} steps` : "1 step";
  find("#rises").append(`The loss rose at ${times}:`, ...rises.flatMap((step) => [" ", entry(step)]));
}

// What each line of text says about a frame.
const remarks = {
  step: ({ step }) => `Step ${step} of ${lastStep}`,
  change({ step }) {
    const [before, after, rose] = [losses[step - 1], losses[step], rises.includes(step)];
    const [from, to] = rose ? toldApart(before, after, 5) : [written(before, 5), written(after, 5)];
    return `loss ${from} → ${to}${!rose && after > before && from !== to ? " (rounding)" : ""}`;
  },
  warning({ step, ends }) {
    if (ends) return "This step raised the loss beyond any number, so training ends. Try a smaller rate.";
    return rises.includes(step) ? "This step raised the loss: it overshot. Try a smaller learning rate." : "";
  },
  vanished: ({ vanishes }) =>
    vanishes ? "A right answer's probability is too small to show. The loss comes from the scores, not from P." : "",
  verdict({ step, verdict }) {
    if (verdict) return verdict;
    const near = [frames.findLast((x) => x.verdict && x.step < step), frames.find((x) => x.verdict && x.step > step)];
    return `This step was not checked, to save time. See step ${near.filter(Boolean).map((x) => x.step).join(" or ")}.`;
  },
};

function show(position) {
  slider.value = position;
  const frame = frames[slider.value];
  for (const [id, remark] of Object.entries(remarks)) find(`#${id}`).replaceChildren(make("span", {}, remark(frame)));
  slider.ariaValueText = remarks.step(frame);
  sheets.show(frame.sheets);
  for (const chart of charts) chart(frame);
}

function pause() {
  clearInterval(playing);
  playing = null;
  find("#play").textContent = "Play";
}

function goTo(position) {
  pause();
  show(position);
}

// A whole run takes about eight seconds. The clock picks the frame, so a slow machine skips some.
function play() {
  const last = frames.length - 1;
  const [from, started, each] = [slider.valueAsNumber % last, performance.now(), Math.min(400, 8000 / last)];
  find("#play").textContent = "Pause";
  show(from);
  playing = setInterval(() => {
    show(from + Math.round((performance.now() - started) / each));
    if (slider.valueAsNumber === last) pause();
  }, Math.max(each, 40));
}

function onKey(event) {
  if (event.key === "Escape") {
    sheets.unpin();
    event.target.closest("td")?.blur();
  }
  const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!move || event.defaultPrevented || isShortcut(event)) return;
  event.preventDefault();
  goTo(slider.valueAsNumber + move);
}

Object.entries(sections).forEach(addSection);
for (const part of ["#network", "#network-key"]) find(part).hidden = !plane;
const views = [...document.querySelectorAll("section:not([hidden])")].map(viewOf);
const charts = [lossChart(losses, unpack(curve.rounding)[0], rises)];
if (plane) charts.push(planeChart(plane), networkChart(plane));
if (scatter) charts.push(scatterChart(scatter, frames[0]));
find("#plane").hidden = !plane;
find("#scatter").hidden = !scatter;
for (const [id, remark] of Object.entries(remarks)) keepRoom(find(`#${id}`), frames.map(remark));
if (rises.length) listRises();
if (frames.length < lastStep) {
  find("#skips").append(`The slider stops at only ${frames.length} of the ${lastStep} steps, to keep the page light.`);
}
slider.max = frames.length - 1;
slider.oninput = () => goTo(slider.value);
find("#play").hidden = frames.length < 2;
find("#play").onclick = () => (playing ? pause() : play());
find("#unpin").onclick = sheets.unpin;
document.onkeydown = onKey;
document.onscroll = markView;
new ResizeObserver(onResize).observe(header); // in a notebook, nothing has a size yet
show(0);

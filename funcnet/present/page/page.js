"use strict";
// Every number arrives as text or as a position. Text goes in through append and textContent only.
const { sections, frames, curve, plane } = JSON.parse(document.getElementById("data").textContent);
const find = (selector) => document.querySelector(selector);
const slider = find("#slider");
const cells = new Map(); // an array's name -> its cells, in every table that shows it
const sources = new Map(); // an array's name -> where its cells come from

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function draw(tag, attributes, text = "") {
  const element = document.createElementNS(find("#curve").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return find("#curve").appendChild(element);
}

function sheet(name, className) {
  const [caption, columns, , heats] = frames[0].sheets[name];
  const table = make("table", { ariaLabel: name });
  if (!cells.has(name)) cells.set(name, []);
  for (let index = 0; index < heats.length; index++) {
    const [i, j] = [Math.floor(index / columns), index % columns];
    const td = (table.rows[i] ?? table.insertRow()).insertCell();
    td.onpointerenter = td.onclick = () => light(name, i, j);
    td.onpointerleave = (event) => event.pointerType === "mouse" && light();
    cells.get(name).push({ td, index, i, j });
  }
  const heading = make("figcaption", {}, make("b", {}, name), caption);
  return make("figure", { className }, heading, make("div", { className: "scroll" }, table));
}

function light(name, i, j) {
  for (const td of document.querySelectorAll(".source, .chosen")) td.classList.remove("source", "chosen");
  for (const cell of cells.get(name) ?? []) cell.td.classList.toggle("chosen", cell.i === i && cell.j === j);
  const padded = /^ones\((.*)\)$/.exec(name);
  for (const [source, rows, columns] of padded ? [[padded[1], "i", "j"]] : sources.get(name) ?? []) {
    const bias = parseInt(frames[0].sheets[source]?.[0]) - 1;
    const picks = (rule, at) => ({ all: true, i: at === i, j: at === j, weights: at !== bias })[rule];
    for (const cell of cells.get(source) ?? []) {
      if (picks(rows, cell.i) && picks(columns, cell.j)) cell.td.classList.add("source");
    }
  }
}

function buildSections() {
  for (const [title, formulas] of Object.entries(sections)) {
    const section = make("section", {}, make("h2", {}, title));
    if (title === "Check") section.append(make("p", { id: "verdict" }));
    for (const [result, text, meaning, from] of formulas) {
      sources.set(result, from);
      const tables = [sheet(result, "result"), ...from.map(([name]) => sheet(name, "operand"))];
      const heading = [make("h3", {}, `${result} = ${text}`), make("p", {}, meaning)];
      section.append(make("article", {}, ...heading, make("div", { className: "sheets" }, ...tables)));
    }
    find("main").append(section);
    find("nav").append(make("button", { onclick: () => section.scrollIntoView() }, title));
  }
}

const spots = curve.points.map(([x, y]) => [76 + 2.14 * x, 12 + 1.28 * y]);

function buildCurve() {
  const [high, low, title] = curve.labels;
  find("#loss-title").textContent = title;
  draw("path", { class: "axes", d: "M72 6V146H296" });
  draw("polyline", { class: "line", points: spots.join(" ") });
  draw("path", { class: "rise", d: curve.rises.map((k) => `M${spots[k]}L${spots[k + 1]}`).join("") });
  const labels = [[68, 17, high], [68, 145, low], [80, 164, 0], [200, 164, "step"], [298, 164, spots.length - 1]];
  for (const [x, y, text] of labels) draw("text", { x, y, "text-anchor": "end" }, text);
  const first = curve.rises.slice(0, 4).map((k) => k + 1).join(", ") + (curve.rises.length > 4 ? ", …" : "");
  find("#rises").textContent = first && `The loss rose at step ${first}`;
  return draw("circle", { r: 5 });
}

function drawPlane(rows) {
  const canvas = find("canvas");
  const pen = canvas.getContext("2d");
  const cell = canvas.width / rows.length;
  pen.clearRect(0, 0, canvas.width, canvas.height);
  rows.forEach((row, i) => [...row].forEach((k, j) => {
    pen.fillStyle = `${plane.colours[k]}55`;
    pen.fillRect(j * cell, i * cell, cell, cell);
  }));
  const radius = plane.places.length > 60 ? 9 : 18;
  Object.assign(pen, { strokeStyle: "#111", lineWidth: radius / 6 });
  plane.places.forEach(([x, y], n) => {
    const k = plane.classes[n];
    const corners = [24, 4, 3, 5, 6][k % 5]; // a class has a shape too, for those who can't tell colours
    pen.fillStyle = plane.colours[k % plane.colours.length];
    pen.beginPath();
    for (let c = 0; c < corners; c++) {
      const angle = (2 * Math.PI * c) / corners;
      pen.lineTo(x * canvas.width + radius * Math.sin(angle), y * canvas.height - radius * Math.cos(angle));
    }
    pen.closePath();
    pen.fill();
    pen.stroke();
  });
}

function show() {
  const frame = frames[slider.value];
  find("#step").textContent = slider.ariaValueText = `Step ${frame.step} of ${frames.at(-1).step}`;
  for (const part of ["change", "warning", "verdict"]) find(`#${part}`).textContent = frame[part];
  for (const [name, own] of cells) {
    const [, , numbers, heats] = frame.sheets[name];
    const texts = numbers.split(" ");
    for (const { td, index } of own) {
      td.textContent = texts[index];
      td.className = td.className.replace(/^(heat-.)?/, `heat-${heats[index]}`);
    }
  }
  marker.setAttribute("transform", `translate(${spots[frame.step - 1]})`);
  if (plane) drawPlane(frame.regions);
}

buildSections();
const marker = buildCurve();
find("#plane").hidden = !plane;
slider.max = frames.length - 1;
slider.oninput = show;
document.onkeydown = (event) => {
  const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!move || event.altKey || event.metaKey || event.ctrlKey) return;
  event.preventDefault();
  slider.stepUp(move);
  show();
};
show();

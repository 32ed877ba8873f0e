// This draws the network: a small picture for each neuron, and a line for each weight.
const [NEGATIVE, POSITIVE] = ["#0072b2", "#e0700b"];

// `strength` is tanh(weight / 4), on one scale for every step, so that weights are seen to grow.
function styleWeight(line, strength) {
  line.setAttribute("stroke", strength < 0 ? NEGATIVE : POSITIVE);
  line.setAttribute("stroke-width", 0.3 + 7 * Math.abs(strength));
  line.setAttribute("stroke-opacity", Math.min(0.9, 0.15 + 2 * Math.abs(strength)));
}

function drawWeightKey(svg) {
  [-4, -1, -0.2, 0.2, 1, 4].forEach((weight, k) => {
    styleWeight(draw(svg, "line", { x1: 44 * k + 4, x2: 44 * k + 40, y1: 8, y2: 8 }), Math.tanh(weight / 4));
    draw(svg, "text", { x: 44 * k + 22, y: 31, "text-anchor": "middle" }, weight);
  });
}

// Returns the diagram's size, the side of a neuron, and each layer's middle and its neurons' places.
// A tall layer zigzags over several lanes, which leaves room for larger pictures.
function arranged(counts) {
  const [width, height, gap] = [Math.max(460, 70 * counts.length), 530, 1.7];
  const lanes = counts.map((count) => Math.ceil(count / 12));
  const unit = width / (lanes.reduce((a, b) => a + b) + gap * (counts.length - 1) + 0.2);
  const rows = Math.max(...counts.map((count, k) => (count - 1) / lanes[k] + 1));
  const layers = counts.map((count, k) => {
    const left = lanes.slice(0, k).reduce((sum, n) => sum + n + gap, 0.1);
    const pitch = Math.min(120, height / (count - 1 + lanes[k]));
    const place = (n) => [(left + (n % lanes[k]) + 0.5) * unit, height / 2 + (n - (count - 1) / 2) * pitch];
    return { middle: (left + lanes[k] / 2) * unit, places: Array.from({ length: count }, (_, n) => place(n)) };
  });
  return { width, height, layers, side: Math.min(0.92 * unit, (0.76 * height) / rows, 80) };
}

function networkChart({ widths, most, colours, middle }) {
  const [diagram, svg, depth] = [find("#diagram"), find("#diagram svg"), widths.length - 1];
  const { width, height, layers, side } = arranged(widths.map((count) => Math.min(count, most)));
  const nameOf = (k) => (k === 0 ? "X" : k === depth ? "P" : depth === 2 ? "H" : `H${k}`);
  const percent = (part, whole = width) => `${(100 * part) / whole}%`;
  const wire = ([x1, y1], [x2, y2]) => draw(svg, "line", { x1: x1 + side / 2, y1, x2: x2 - side / 2, y2 });
  const bias = ([x, y]) => draw(svg, "path", { d: `M${x - side / 2} ${y + side / 2 + 5}h${side}` });
  svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
  find("#wiring").style.setProperty("--aspect", width / height);

  // For each matrix, its lines row by row, as the weights arrive. The last row is the bias.
  const wires = layers.slice(1).map(({ places }, k) => [...layers[k].places, null].flatMap((from) =>
    places.map((to) => ({ from, to, line: from ? wire(from, to) : bias(to) }))));

  function choose(place) {
    for (const { from, to, line } of wires.flat()) line.classList.toggle("apart", !!place && from !== place && to !== place);
  }

  function moveFocus(event) {
    const way = { ArrowUp: "previousSibling", ArrowDown: "nextSibling" }[event.key];
    if (!way || isShortcut(event)) return;
    event.preventDefault();
    focusWithin(event.currentTarget, event.target[way]);
  }

  function neuron(k, place, n) {
    const name = `${nameOf(k)}[:, ${n}]`;
    const canvas = make("canvas", { role: "img", ariaLabel: name, title: name, tabIndex: n ? -1 : 0 });
    Object.assign(canvas.style, { left: percent(place[0]), top: percent(place[1], height), width: percent(side) });
    canvas.onpointerenter = canvas.onfocus = () => choose(place);
    canvas.onpointerleave = canvas.onblur = () => choose(null);
    return canvas;
  }

  const pictures = layers.map(({ middle, places }, k) => {
    const count = places.length < widths[k] ? `${places.length} of ${widths[k]}` : widths[k];
    const heading = make("span", {}, make("b", {}, nameOf(k)), `\n${count}`);
    find("#layers").appendChild(heading).style.left = percent(middle);
    const canvases = places.map((place, n) => neuron(k, place, n));
    diagram.append(make("div", { role: "group", ariaLabel: nameOf(k), onkeydown: moveFocus }, ...canvases));
    return canvases;
  });
  drawWeightKey(find("#network-key svg"));

  function paintNeuron(k, n, shades) {
    const isClass = k === depth && middle === null;
    const [below, above] = [NEGATIVE, isClass ? colours[n % colours.length] : POSITIVE].map(channels);
    const fill = (set) => shades.forEach((shade, pixel) => set(pixel, shade < 0 ? below : above, 1.7 * Math.abs(shade)));
    paint(pictures[k][n], Math.sqrt(shades.length), fill);
  }

  return ({ drawn }) => {
    drawn.neurons.forEach((layer, k) => layer.forEach((text, n) => paintNeuron(k, n, unpack(text, Int8Array))));
    drawn.weights.forEach((text, k) => unpack(text, Int8Array).forEach((w, n) => styleWeight(wires[k][n].line, w / 127)));
  };
}

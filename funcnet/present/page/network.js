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

// Returns each layer's middle and its neurons' places, in percent, and the side of a neuron as a CSS length.
// A tall layer zigzags over several lanes, which leaves room for larger pictures.
function arranged(counts) {
  const lanes = counts.map((count) => Math.ceil(count / 12));
  const gap = 1.7;
  const unit = 100 / (lanes.reduce((a, b) => a + b) + gap * (counts.length - 1) + 0.2);
  const rows = Math.max(...counts.map((count, k) => (count - 1) / lanes[k] + 1));
  const layers = counts.map((count, k) => {
    const left = lanes.slice(0, k).reduce((sum, n) => sum + n + gap, 0.1);
    const pitch = Math.min(22, 100 / (count - 1 + lanes[k]));
    const place = (n) => [(left + (n % lanes[k]) + 0.5) * unit, 50 + (n - (count - 1) / 2) * pitch];
    return { middle: (left + lanes[k] / 2) * unit, places: Array.from({ length: count }, (_, n) => place(n)) };
  });
  return { layers, side: `min(${0.92 * unit}cqw, ${76 / rows}cqh, 5rem)` };
}

function networkChart({ widths, most, colours, middle }) {
  const [diagram, svg, depth] = [find("#diagram"), find("#diagram svg"), widths.length - 1];
  const { layers, side } = arranged(widths.map((width) => Math.min(width, most)));
  const nameOf = (k) => (k === 0 ? "X" : k === depth ? "P" : depth === 2 ? "H" : `H${k}`);
  const at = ([x, y], end) => ({ [`x${end}`]: `${x}%`, [`y${end}`]: `${y}%` });

  function bias(place) {
    const bar = draw(svg, "line", { ...at(place, 1), ...at(place, 2) });
    bar.setAttribute("x1", `${place[0] - 2}%`);
    bar.setAttribute("x2", `${place[0] + 2}%`);
    bar.style.translate = `0 calc(${side} / 2 + 3px)`;
    return bar;
  }

  // For each matrix, its lines row by row, as the weights arrive. The last row is the bias.
  const wires = layers.slice(1).map(({ places }, k) => [...layers[k].places, null].flatMap((from) =>
    places.map((to) => ({ from, to, line: from ? draw(svg, "line", { ...at(from, 1), ...at(to, 2) }) : bias(to) }))));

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
    Object.assign(canvas.style, { left: `${place[0]}%`, top: `${place[1]}%`, width: side });
    canvas.onpointerenter = canvas.onfocus = () => choose(place);
    canvas.onpointerleave = canvas.onblur = () => choose(null);
    return canvas;
  }

  const pictures = layers.map(({ middle, places }, k) => {
    const count = places.length < widths[k] ? `${places.length} of ${widths[k]}` : widths[k];
    const heading = make("span", {}, make("b", {}, nameOf(k)), `\n${count}`);
    find("#layers").appendChild(heading).style.left = `${middle}%`;
    const canvases = places.map((place, n) => neuron(k, place, n));
    diagram.append(make("div", { role: "group", ariaLabel: nameOf(k), onkeydown: moveFocus }, ...canvases));
    return canvases;
  });
  find("#wiring").style.setProperty("--layers", widths.length);
  drawWeightKey(find("#network-key svg"));

  function paintNeuron(k, n, shades) {
    const isClass = k === depth && middle === null;
    const [below, above] = [NEGATIVE, isClass ? colours[n % colours.length] : POSITIVE].map(channels);
    const colourAt = (pixel) => [...(shades[pixel] < 0 ? below : above), 1.9 * Math.abs(shades[pixel])];
    paint(pictures[k][n], Math.sqrt(shades.length), colourAt);
  }

  return ({ drawn }) => {
    drawn.neurons.forEach((layer, k) => layer.forEach((text, n) => paintNeuron(k, n, unpack(text, Int8Array))));
    drawn.weights.forEach((text, k) => unpack(text, Int8Array).forEach((w, n) => styleWeight(wires[k][n].line, w / 127)));
  };
}

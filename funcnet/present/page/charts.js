// Each chart here draws what stays, and returns a function that shows a frame in it.

// Draws axes, labelled at two `corners`. Returns the box inside, and the way from a place to a spot in it.
function drawAxes(svg, { name, across, up, corners = [[0, 1], [1, 0]], top = 12 }) {
  const { width, height } = svg.viewBox.baseVal;
  const left = 12 + 9.6 * Math.max(...up.map((label) => label.length)); // room for the widest font's digits
  const [right, bottom] = [width - 8, height - 30];
  const box = { x: left, y: top, width: right - left, height: bottom - top };
  const spot = ([x, y]) => [box.x + x * box.width, box.y + y * box.height];
  const label = (x, y, anchor, text) => draw(svg, "text", { x, y, "text-anchor": anchor }, text);
  const [low, high] = corners.map(spot);
  const ticks = [low, high].map(([x, y]) => `M${x} ${bottom + 6}v4M${left - 4} ${y}h-4`).join("");
  draw(svg, "path", { class: "axes", d: `M${left - 4} ${top - 6}V${bottom + 6}H${right + 6}${ticks}` });
  label(left - 10, low[1] + 5, "end", up[0]);
  if (up[1] !== up[0]) label(left - 10, high[1] + 5, "end", up[1]);
  label(low[0] - 6, height - 5, "start", across[0]);
  if ((across.join("") + name).length * 9.6 < high[0] - low[0] - 20) label((left + right) / 2, height - 5, "middle", name);
  if (across[1] !== across[0]) label(high[0] + 6, height - 5, "end", across[1]);
  return { box, spot };
}

function lossChart(losses, rounding, rises) {
  const svg = find("#curve");
  const finite = losses.filter(Number.isFinite);
  const [low, highest] = [Math.min(...finite), Math.max(...finite)];
  const high = highest - low > rounding ? highest : low;
  const logarithmic = low > 0 && 50 * low < high;
  const height = (loss) => (logarithmic ? Math.log(loss) - Math.log(low) : loss - low);
  const down = (loss) => (high > low ? 1 - height(loss) / height(high) : 1);
  const escapes = !Number.isFinite(losses.at(-1));
  const axes = { name: "step", across: ["0", `${losses.length - 1}`], up: toldApart(low, high, 3) };
  const { spot } = drawAxes(svg, { ...axes, top: escapes ? 48 : 12 });
  const spots = losses.map((loss, k) => spot([k / (losses.length - 1), down(loss)]));
  if (escapes) spots.at(-1)[1] = 12;
  find("#loss-title").textContent = logarithmic ? "Loss, log scale" : "Loss";
  draw(svg, "polyline", { class: "line", points: spots.join(" ") });
  draw(svg, "path", { class: "rise", d: rises.map((step) => `M${spots[step - 1]}L${spots[step]}`).join("") });
  if (escapes) {
    const [x, y] = spots.at(-1);
    draw(svg, "path", { class: "escape", d: `M${x} 0l7 14h-14z` });
    draw(svg, "text", { class: "escape", x: x - 12, y: y + 2, "text-anchor": "end" }, written(losses.at(-1), 3));
  }
  const marker = draw(svg, "circle", { class: "now", r: 5 });
  return (frame) => marker.setAttribute("transform", `translate(${spots[frame.step - 1]})`);
}

// Returns the side on which a whole curve is off the chart, if it is.
const sideOf = (downs) => (downs.every((y) => y < 0) ? "above ↑" : downs.every((y) => y > 1) ? "below ↓" : "");

function scatterChart({ places, corners, ends }, first) {
  const svg = find("#scatter svg");
  const [across, up] = ends.map(([low, high]) => toldApart(low, high, 4));
  const { box, spot } = drawAxes(svg, { name: "X", across, up, corners });
  const clipped = draw(svg, "svg", { ...box, viewBox: Object.values(box).join(" ") });
  const points = (downs) => downs
    .flatMap((y, k) => (Number.isNaN(y) ? [] : [spot([k / (downs.length - 1), clamp(y, -99, 99)])]))
    .join(" ");
  draw(clipped, "polyline", { class: "start", points: points(unpack(first.drawn)) });
  find("#start-away").hidden = !sideOf(unpack(first.drawn));
  const r = places.length > 30 ? 2.5 : 5;
  for (const [cx, cy] of places.map(spot)) draw(clipped, "circle", { class: "point", cx, cy, r });
  const line = draw(clipped, "polyline", { class: "line" });
  const away = draw(svg, "text", { class: "away", x: box.x + box.width / 2, "text-anchor": "middle" });
  return (frame) => {
    const downs = unpack(frame.drawn);
    line.setAttribute("points", points(downs));
    away.textContent = sideOf(downs) && `P is ${sideOf(downs)}`;
    away.setAttribute("y", downs[0] < 0 ? box.y + 6 : box.y + box.height);
  };
}

// Paints a square canvas. `fill` is given a function that sets the kth pixel to a colour and an opacity.
function paint(canvas, side, fill) {
  const image = new ImageData(side, side);
  const { data } = image;
  fill((k, colour, opacity) => {
    for (let c = 0; c < 3; c++) data[4 * k + c] = colour[c];
    data[4 * k + 3] = opacity;
  });
  if (canvas.width !== side) canvas.width = canvas.height = side;
  canvas.getContext("2d").putImageData(image, 0, 0);
}

const channels = (colour) => [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));

// Each pixel takes the class that the four grid points round it favour, so that borders are smooth.
function paintRegions(canvas, drawn, colours) {
  const [classes, leads] = [drawn.classes, drawn.leads].map((text) => unpack(text, Int8Array));
  const [grid, side, palette] = [Math.round(Math.sqrt(classes.length)), 240, colours.map(channels)];
  const onGrid = Array.from({ length: side }, (_, k) => clamp(((k + 0.5) / side) * grid - 0.5, 0, grid - 1.001));
  const votes = new Float64Array(colours.length);
  paint(canvas, side, (set) => onGrid.forEach((y, row) => onGrid.forEach((x, column) => {
    let best = 0;
    for (let k = 0; k < votes.length; k++) votes[k] = 0;
    for (let corner = 0; corner < 4; corner++) {
      const i = Math.floor(y) + (corner >> 1);
      const j = Math.floor(x) + (corner & 1);
      const own = classes[i * grid + j];
      votes[own] += (leads[i * grid + j] + 0.5) * (1 - Math.abs(y - i)) * (1 - Math.abs(x - j));
      if (votes[own] > votes[best]) best = own;
    }
    set(row * side + column, palette[best], 40 + 0.55 * votes[best]);
  })));
}

function planeChart({ places, classes, colours, middle }) {
  const [large, small, ground] = [find("#regions canvas"), find("#plane canvas"), make("canvas", {})];
  const dots = make("canvas", { width: large.width, height: large.height });
  const [pen, radius] = [dots.getContext("2d"), places.length > 60 ? 11 : 22];
  const caption = middle === null ? "Regions, before this step" : `Orange: P[:, 0] > ${written(middle, 4)}`;
  for (const figure of ["#regions", "#plane"]) find(`${figure} figcaption`).textContent = caption;

  places.forEach(([x, y], n) => {
    const corners = [24, 4, 3, 5, 6][classes[n] % 5]; // a class has a shape too, for those who can't tell colours
    Object.assign(pen, { fillStyle: colours[classes[n] % colours.length], strokeStyle: "#111", lineWidth: radius / 6 });
    pen.beginPath();
    for (let c = 0; c < corners; c++) {
      const angle = (2 * Math.PI * c) / corners;
      pen.lineTo(x * dots.width + radius * Math.sin(angle), y * dots.height - radius * Math.cos(angle));
    }
    pen.closePath();
    pen.fill();
    pen.stroke();
  });

  return ({ drawn }) => {
    paintRegions(ground, drawn, colours);
    for (const canvas of [large, small]) {
      const { width, height } = canvas;
      canvas.getContext("2d").clearRect(0, 0, width, height);
      for (const layer of [ground, dots]) canvas.getContext("2d").drawImage(layer, 0, 0, width, height);
    }
  };
}

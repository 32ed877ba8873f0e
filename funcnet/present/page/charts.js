// Each chart draws what stays, and gives a function that shows a frame in it.

// Draws labelled axes. Gives the box inside them, and the way from a place to a spot in that box.
function drawAxes(svg, { across, up }) {
  const { width, height } = svg.viewBox.baseVal;
  const left = 10 + 9.6 * Math.max(...up.map((label) => label.length)); // room for the widest font's digits
  const [right, top, bottom] = [width - 8, 12, height - 30];
  const label = (x, y, anchor, text) => draw(svg, "text", { x, y, "text-anchor": anchor }, text);
  draw(svg, "path", { class: "axes", d: `M${left - 4} ${top - 6}V${bottom + 6}H${right + 6}` });
  label(left - 8, bottom + 5, "end", up[0]);
  label(left - 8, top + 5, "end", up[1]);
  label(left - 4, height - 6, "start", across[0]);
  if (across.join("").length * 9.6 < right - left - 20) label((left + right) / 2, height - 6, "middle", across[1]);
  label(right + 6, height - 6, "end", across[2]);
  const box = { x: left, y: top, width: right - left, height: bottom - top };
  return { box, spot: ([x, y]) => [box.x + x * box.width, box.y + y * box.height] };
}

function lossChart(curve, rises) {
  const svg = find("#curve");
  const spots = curve.places.map(drawAxes(svg, curve).spot);
  find("#loss-title").textContent = curve.title;
  draw(svg, "polyline", { class: "line", points: spots.join(" ") });
  draw(svg, "path", { class: "rise", d: rises.map((step) => `M${spots[step - 1]}L${spots[step]}`).join("") });
  const marker = draw(svg, "circle", { r: 5 });
  return (frame) => marker.setAttribute("transform", `translate(${spots[frame.step - 1]})`);
}

function scatterChart(scatter, first) {
  const svg = find("#scatter svg");
  const { box, spot } = drawAxes(svg, scatter);
  const clipped = draw(svg, "svg", { ...box, viewBox: Object.values(box).join(" ") });
  const points = (frame) => frame.drawn.map(spot).join(" ");
  draw(clipped, "polyline", { class: "start", points: points(first) });
  const r = scatter.places.length > 60 ? 2.5 : 5;
  for (const [cx, cy] of scatter.places.map(spot)) draw(clipped, "circle", { class: "point", cx, cy, r });
  const line = draw(clipped, "polyline", { class: "line" });
  return (frame) => line.setAttribute("points", points(frame));
}

function planeChart({ places, classes, colours }) {
  const canvas = find("canvas");
  const pen = canvas.getContext("2d");
  const radius = places.length > 60 ? 9 : 18;

  function drawPoint([x, y], k) {
    const corners = [24, 4, 3, 5, 6][k % 5]; // a class has a shape too, for those who can't tell colours
    Object.assign(pen, { fillStyle: colours[k % colours.length], strokeStyle: "#111", lineWidth: radius / 6 });
    pen.beginPath();
    for (let c = 0; c < corners; c++) {
      const angle = (2 * Math.PI * c) / corners;
      pen.lineTo(x * canvas.width + radius * Math.sin(angle), y * canvas.height - radius * Math.cos(angle));
    }
    pen.closePath();
    pen.fill();
    pen.stroke();
  }

  return ({ drawn }) => {
    const cell = canvas.width / drawn.length;
    pen.clearRect(0, 0, canvas.width, canvas.height);
    drawn.forEach((row, i) => [...row].forEach((k, j) => {
      pen.fillStyle = `${colours[k]}55`;
      pen.fillRect(j * cell, i * cell, cell, cell);
    }));
    places.forEach((place, n) => drawPoint(place, classes[n]));
  };
}

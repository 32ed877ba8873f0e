// This draws the tables, and lights the chosen cell's sources. A pinned cell wins over one pointed at.
function captionOf({ shape, rows, columns }) {
  const cut = (shown, count, axis, last) => {
    const hasLast = shown.at(-1) === count - 1;
    const first = shown.length - hasLast;
    const words = (first > 1 ? `first ${first} ${axis}s` : `first ${axis}`) + (hasLast ? ` and ${last}` : "");
    return shown.length < count ? `, ${words}` : "";
  };
  return shape.join(" × ") + cut(rows, shape[0], "row", "the bias") + cut(columns, shape[1], "column", "the 1s");
}

function makeSheets(layouts, formulas) {
  const listForEach = () => new Map(Object.keys(layouts).map((name) => [name, []]));
  const [cells, scales] = [listForEach(), listForEach()]; // in every table of an array
  const values = new Map();
  let pinned = null;
  let pointed = null;

  function figure(name, className) {
    const { shape, rows, columns } = layouts[name];
    const table = make("table", { ariaLabel: name, role: "grid", onkeydown: moveFocus });
    const skipsTo = (shown, k) => k > 0 && shown[k] > shown[k - 1] + 1;
    rows.forEach((i, r) => {
      const row = table.insertRow();
      row.classList.toggle("after-gap", skipsTo(rows, r));
      columns.forEach((j, c) => {
        const td = row.appendChild(make("td", { tabIndex: r || c ? -1 : 0 }));
        td.classList.toggle("after-gap", skipsTo(columns, c));
        listenTo({ name, i, j, td, index: r * columns.length + c });
      });
    });
    table.classList.toggle("more-rows", rows.at(-1) < shape[0] - 1);
    table.classList.toggle("more-columns", columns.at(-1) < shape[1] - 1);
    const scale = make("span", { className: "scale" });
    scales.get(name).push(scale);
    const heading = make("figcaption", {}, make("b", {}, name), captionOf(layouts[name]), " ", scale);
    return make("figure", { className }, heading, make("div", { className: "scroll", tabIndex: -1 }, table));
  }

  function listenTo(cell) {
    const { td } = cell;
    const toggle = () => pin(pinned?.name === cell.name && pinned.index === cell.index ? null : cell);
    cells.get(cell.name).push(cell);
    td.onpointerenter = (event) => event.pointerType === "mouse" && point(cell); // a swipe chooses nothing
    td.onfocus = () => point(cell);
    td.onpointerleave = td.onblur = () => pointed === cell && point(null);
    td.onclick = () => {
      toggle();
      td.blur(); // so that the arrow keys go on changing the step
    };
    td.onkeydown = (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      toggle();
    };
  }

  function moveFocus(event) {
    const move = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] }[event.key];
    if (!move || event.shiftKey || isShortcut(event)) return;
    event.preventDefault();
    const td = event.target;
    const next = event.currentTarget.rows[td.parentNode.rowIndex + move[0]]?.cells[td.cellIndex + move[1]];
    focusWithin(event.currentTarget, next);
  }

  function point(cell) {
    pointed = cell;
    if (!pinned) light();
  }

  function pin(cell) {
    pinned = cell;
    light();
  }

  function light() {
    for (const td of document.querySelectorAll(".source, .chosen")) td.classList.remove("source", "chosen");
    const chosen = pinned ?? pointed;
    find("footer").hidden = !chosen;
    find("#unpin").hidden = !pinned;
    if (!chosen) return;
    const { name, i, j, index } = chosen;
    for (const cell of cells.get(name)) cell.td.classList.toggle("chosen", cell.index === index);
    const formula = formulaOf(name);
    const sources = formula.from.map((source) => lightSource(source, chosen)).filter(({ all }) => all);
    const value = values.get(name)?.[index];
    const sum = value === undefined ? "was not computed at this step" : `= ${workedOut(formula, sources, value)}`;
    find("#sum").textContent = `${name}[${i}, ${j}] ${sum}`;
    find("#lit").textContent = whatIsLit(sources);
  }

  function formulaOf(name) {
    const padded = /^ones\((.*)\)$/.exec(name)?.[1];
    return formulas.get(name) ?? { from: padded in layouts ? [[padded, "i", "j"]] : [] };
  }

  // Returns how many cells of the array go into the chosen one, and the values of those that are shown.
  function lightSource([name, rowRule, columnRule], { i, j }) {
    const { shape, rows, columns } = layouts[name];
    const span = (rule, size) => {
      const [from, to] = { all: [0, size], none: [0, 0], weights: [0, size - 1], i: [i, i + 1], j: [j, j + 1] }[rule];
      return { length: Math.min(to, size) - from, has: (at) => from <= at && at < to };
    };
    const [down, across] = [span(rowRule, shape[0]), span(columnRule, shape[1])];
    for (const cell of cells.get(name)) if (down.has(cell.i) && across.has(cell.j)) cell.td.classList.add("source");
    const isLit = (_, k) => down.has(rows[Math.floor(k / columns.length)]) && across.has(columns[k % columns.length]);
    return { name, lit: values.get(name).filter(isLit), all: down.length * across.length, inOneRow: rowRule === "i" };
  }

  function whatIsLit(sources) {
    const phrases = sources.map(({ name, lit, all }) =>
      `${lit.length < all ? `${lit.length} of its ${all}` : all} ${all > 1 ? "cells" : "cell"} in ${name}`);
    const rest = sources.some(({ lit, all }) => lit.length < all) ? " The rest count too, but are not shown." : "";
    return sources.length ? `Lit: ${phrases.join(", ")}.${rest}` : "";
  }

  function show(sheets) {
    for (const [name, own] of cells) {
      values.set(name, sheets[name] && unpack(sheets[name]));
      const { power, texts, heats } = tabulate(values.get(name) ?? []);
      for (const scale of scales.get(name)) scale.textContent = power ? `×10${raised(power)}` : "";
      for (const { td, index } of own) {
        const [text, heat] = [texts[index] ?? "–", heats[index] ?? "e"];
        if (td.textContent !== text) td.textContent = text;
        if (td.dataset.heat !== heat) td.dataset.heat = heat;
      }
    }
    light();
  }

  return { figure, show, unpin: () => pin(null) };
}

// The tables, and the cell that is chosen in them: the pinned one, or else the one pointed at.
function makeSheets(layouts, sources) {
  const cells = new Map(Object.keys(layouts).map((name) => [name, []])); // in every table of an array
  let pinned = null;
  let pointed = null;

  function figure(name, className) {
    const { caption, shape, rows, columns } = layouts[name];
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
    const heading = make("figcaption", {}, make("b", {}, name), caption);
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

  // A table is one stop for Tab, and the arrow keys move inside it.
  function moveFocus(event) {
    const move = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] }[event.key];
    if (!move || event.shiftKey || isShortcut(event)) return;
    event.preventDefault();
    const td = event.target;
    const next = event.currentTarget.rows[td.parentNode.rowIndex + move[0]]?.cells[td.cellIndex + move[1]];
    if (!next) return;
    for (const stop of event.currentTarget.querySelectorAll("[tabindex='0']")) stop.tabIndex = -1;
    next.tabIndex = 0;
    next.focus();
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
    const { name, i, j, td, index } = chosen;
    for (const cell of cells.get(name)) cell.td.classList.toggle("chosen", cell.index === index);
    const counts = sourcesOf(name).map((source) => lightSource(source, chosen)).filter(({ all }) => all);
    find("#choice").textContent = `${name}[${i}, ${j}] = ${td.textContent}${whatIsLit(counts)}`;
  }

  function sourcesOf(name) {
    const padded = /^ones\((.*)\)$/.exec(name)?.[1];
    return padded in layouts ? [[padded, "i", "j"]] : sources.get(name) ?? [];
  }

  // Gives how many cells of the array go into the chosen one, and how many of those are shown.
  function lightSource([name, rowRule, columnRule], { i, j }) {
    const { shape, rows, columns } = layouts[name];
    const span = (rule, size) => {
      const [from, to] = { all: [0, size], none: [0, 0], weights: [0, size - 1], i: [i, i + 1], j: [j, j + 1] }[rule];
      return { length: Math.min(to, size) - from, has: (at) => from <= at && at < to };
    };
    const [down, across] = [span(rowRule, shape[0]), span(columnRule, shape[1])];
    for (const cell of cells.get(name)) if (down.has(cell.i) && across.has(cell.j)) cell.td.classList.add("source");
    const lit = rows.filter(down.has).length * columns.filter(across.has).length;
    return { name, lit, all: down.length * across.length };
  }

  function whatIsLit(counts) {
    const phrases = counts.map(({ name, lit, all }) =>
      `${lit < all ? `${lit} of its ${all}` : all} ${all > 1 ? "cells" : "cell"} in ${name}`);
    const rest = counts.some(({ lit, all }) => lit < all) ? " The rest count too, but are not shown." : "";
    return counts.length ? `. Lit: ${phrases.join(", ")}.${rest}` : "";
  }

  function show(sheets) {
    for (const [name, own] of cells) {
      const [numbers, heats] = sheets[name];
      const texts = numbers.split(" ");
      for (const { td, index } of own) {
        td.textContent = texts[index];
        td.dataset.heat = heats[index];
      }
    }
    light();
  }

  return { figure, show, unpin: () => pin(null) };
}

"use strict";
// These functions make the page's elements. Text goes in through append and textContent only.
const find = (selector) => document.querySelector(selector);

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function draw(svg, tag, attributes, text = "") {
  const element = document.createElementNS(svg.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return svg.appendChild(element);
}

// Keeps room for the longest of an element's texts, so that nothing beneath it moves.
function keepRoom(element, texts) {
  element.dataset.longest = texts.reduce((a, b) => (b.length > a.length ? b : a), "");
  element.hidden = !element.dataset.longest;
}

// A group is one stop for Tab, which moves with the focus.
function focusWithin(group, next) {
  if (!next) return;
  for (const stop of group.querySelectorAll("[tabindex='0']")) stop.tabIndex = -1;
  next.tabIndex = 0;
  next.focus();
}

// The browser's own shortcuts, such as Back, stay the browser's.
const isShortcut = (event) => event.altKey || event.metaKey || event.ctrlKey;

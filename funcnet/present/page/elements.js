"use strict";
// Every number arrives as text or as a position. Text goes in through append and textContent only.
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

// The browser's own shortcuts, such as Back, stay the browser's.
const isShortcut = (event) => event.altKey || event.metaKey || event.ctrlKey;

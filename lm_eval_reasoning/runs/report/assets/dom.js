"use strict";

// Strings become text nodes. Nothing on this page is ever parsed as HTML by a script.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return made;
}

function shown(value) {
  if (typeof value === "number") return String(Number(value.toFixed(3)));
  return typeof value === "string" ? value : JSON.stringify(value);
}

// Builds elements. A string only ever becomes a text node.

/** `h("p.muted", {title: "…"}, "text")`. The attributes are optional, and empty children are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value === true && !name.startsWith("aria-")) element.setAttribute(name, "");
    else if (value != null && (value !== false || name.startsWith("aria-"))) element.setAttribute(name, value);
  }
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

const rendered = new WeakMap();

/** Makes the children match the items. Those of unchanged items stay in place, and so keep the focus. */
export function reconcile(parent, items, render) {
  const known = new Map([...parent.children].map((child) => [rendered.get(child), child]));
  const focused = [...parent.children].find((child) => child === document.activeElement);
  const wanted = items.map((item) => {
    const key = JSON.stringify(item);
    const child = known.get(key) ?? render(item);
    rendered.set(child, key);
    child.dataset.id = item.id;
    return child;
  });
  for (const child of [...parent.children]) if (!wanted.includes(child)) child.remove();
  wanted.forEach(
    (child, at) => parent.children[at] === child || parent.insertBefore(child, parent.children[at] ?? null),
  );
  if (focused) wanted.find((child) => child.dataset.id === focused.dataset.id)?.focus({ preventScroll: true });
}

/** Gives a function that shows what `load` gives, unless it has been called again meanwhile. */
export function latest(load, show) {
  let turn = 0;
  return async (...given) => {
    const mine = ++turn;
    const result = await load(...given);
    if (mine === turn) return show(result, ...given);
  };
}

export function debounce(action, milliseconds = 200) {
  let timer;
  return (...given) => {
    clearTimeout(timer);
    timer = setTimeout(action, milliseconds, ...given);
  };
}

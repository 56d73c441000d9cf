// Cytoscape, in the stylesheet's colours. It draws on a canvas, labels too.

import cytoscape from "./vendor/cytoscape.esm.min.mjs";
import { debounce, h } from "./dom.js";
import { shorten } from "./format.js";
import { KINDS, button, kindOf } from "./parts.js";
import { colour } from "./theme.js";

const SIZES = { fact: 16, entity: 14, summary: 18, reply: 9 };
const CLOSEST_FIT = 1.15;

function styles() {
  const size = (node) => SIZES[node.data("tone")] ?? 12;
  const rules = {
    node: {
      width: size,
      height: size,
      "background-color": (node) => colour(node.data("tone")),
      label: "data(short)",
      color: colour("text"),
      "font-size": (node) => node.data("font") ?? 12,
      "font-family": getComputedStyle(document.body).fontFamily,
      "text-valign": "bottom",
      "text-margin-y": 4,
      "text-outline-color": colour("surface"),
      "text-outline-width": 2,
    },
    "node[tone = 'entity']": { shape: "diamond", "font-weight": 600 },
    "node.crowded": { "text-opacity": 0 },
    "node[!current]": { "background-opacity": 0.3, color: colour("muted") },
    "node.marked": {
      "underlay-color": colour("accent"),
      "underlay-opacity": 0.25,
      "underlay-padding": 7,
      "underlay-shape": "ellipse",
    },
    "node.chosen": { "border-width": 3, "border-color": colour("text") },
    "node.chosen, node.pointed": { "text-opacity": 1, "z-index": 2 },
    "node.pointed": { label: "data(long)", "text-outline-width": 4 },
    edge: { width: 1, "line-color": colour("edge"), "curve-style": "straight" },
    "edge[kind = 'inferred'], edge[kind = 'shortcut']": { "line-style": "dashed" },
    "edge.chosen": { width: 2, "line-color": colour("accent") },
  };
  return Object.entries(rules).map(([selector, style]) => ({ selector, style }));
}

/** It lasts until `signal` ends. `onpick` and `onexpand` take the id of a node that is clicked, once or twice. */
export function graph(signal, { onpick, onexpand = onpick }) {
  const container = h("div.canvas", { role: "img", "aria-label": "The graph of memories" });
  const zoom = (factor) => () =>
    cy.zoom({ level: cy.zoom() * factor, renderedPosition: { x: cy.width() / 2, y: cy.height() / 2 } });
  const tools = h(
    "div.tools",
    button("+", zoom(1.4), { "aria-label": "Zoom in" }),
    button("−", zoom(1 / 1.4), { "aria-label": "Zoom out" }),
    button("Fit", fit),
  );
  const legend = h(
    "div.legend",
    Object.entries(KINDS).map(([tone, name]) => h("span", { "data-tone": tone }, name)),
  );
  const element = h("div.graph", container, h("div.key", legend, tools));
  let cy;

  function start() {
    cy = cytoscape({
      container,
      style: styles(),
      minZoom: 0.15,
      maxZoom: 3,
      autounselectify: true,
      boxSelectionEnabled: false,
    });
    cy.on("tap", "node", ({ target }) => onpick(target.id()));
    cy.on("dbltap", "node", ({ target }) => onexpand(target.id()));
    cy.on("mouseover mouseout", "node", ({ target, type }) => target.toggleClass("pointed", type === "mouseover"));
    cy.on("resize", fit);
    cy.on(
      "zoom dragfree",
      debounce(() => signal.aborted || label(), 80),
    );
    addEventListener("themechange", () => cy.style(styles()), { signal });
    signal.addEventListener("abort", () => cy.destroy());
  }

  function fit() {
    cy.fit(undefined, 16);
    if (cy.zoom() > CLOSEST_FIT) cy.zoom(CLOSEST_FIT).center();
  }

  function arrange(added) {
    // A spiral, so that no two start in one place.
    added.forEach(({ id }, at) =>
      cy
        .$id(id)
        .position({ x: 40 * Math.sqrt(at + 1) * Math.cos(at * 2.4), y: 40 * Math.sqrt(at + 1) * Math.sin(at * 2.4) }),
    );
    const forces = { nodeRepulsion: () => 40_000, idealEdgeLength: () => 40, componentSpacing: 60, gravity: 2 };
    cy.layout({
      name: "cose",
      animate: false,
      fit: false,
      numIter: 100,
      coolingFactor: 0.94,
      initialTemp: 300,
      ...forces,
    }).run();
    // Stretched to the canvas, so that labels keep their size.
    const box = cy.nodes().boundingBox({ includeLabels: false });
    const room = Math.min(1, Math.sqrt(cy.nodes().length) / 3);
    const [width, height] = [Math.max(cy.width() - 190, cy.width() * 0.7) * room, (cy.height() - 60) * room];
    cy.nodes().positions((node) => ({
      x: ((node.position("x") - box.x1) / box.w) * width,
      y: ((node.position("y") - box.y1) / box.h) * height,
    }));
    fit();
  }

  /** Labels keep their size at any zoom, and those that would cover a node or a more telling one are hidden. */
  function label() {
    const taken = [];
    const dots = cy.nodes().map((node) => node.renderedPosition());
    const rank = (node) =>
      node.hasClass("chosen") ? -2 : node.hasClass("marked") ? -1 : Object.keys(KINDS).indexOf(node.data("tone"));
    cy.batch(() =>
      cy
        .nodes()
        .sort((one, other) => rank(one) - rank(other))
        .forEach((node) => {
          const { x, y } = node.renderedPosition();
          // A Chinese character is about as wide as two letters.
          const half = node.data("short").replace(/[^\0-\u2e7f]/g, "--").length * 3.2 + 8;
          const coversNode = dots.some((dot) => Math.abs(dot.y - y - 18) < 10 && Math.abs(dot.x - x) < half - 6);
          const coversLabel = taken.some(
            (other) => Math.abs(other.y - y) < 16 && Math.abs(other.x - x) < other.half + half,
          );
          const crowded = coversLabel || (coversNode && rank(node) > 0);
          if (!crowded) taken.push({ x, y, half });
          node.toggleClass("crowded", crowded).data("font", 12 / cy.zoom());
        }),
    );
  }

  /** Nodes that were there already stay where they are, unless others join them. */
  function show({ nodes, edges }, marked = [], chosen = null) {
    if (signal.aborted) return;
    if (!cy) start();
    const wanted = new Map([
      ...nodes.map((node) => [
        node.id,
        {
          id: node.id,
          current: node.current,
          tone: kindOf(node),
          short: shorten(node.label, 24),
          long: shorten(node.label, 70),
        },
      ]),
      ...edges.map((edge) => ({ ...edge, id: Object.values(edge).join(" ") })).map((edge) => [edge.id, edge]),
    ]);
    const added = nodes.filter((node) => cy.$id(node.id).empty());
    cy.batch(() => {
      cy.elements()
        .filter((each) => !wanted.has(each.id()))
        .remove();
      for (const data of wanted.values()) cy.$id(data.id).empty() ? cy.add({ data }) : cy.$id(data.id).data(data);
      cy.elements().removeClass("marked chosen");
      for (const id of marked) cy.$id(id).addClass("marked");
      if (chosen) cy.$id(chosen).addClass("chosen").connectedEdges().addClass("chosen");
    });
    if (added.length) arrange(added);
    label();
  }
  return Object.assign(element, { show });
}

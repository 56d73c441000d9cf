// Chart.js, in the stylesheet's colours. It draws on a canvas, tooltips too.

import "./vendor/chart.umd.min.js";
import { h } from "./dom.js";
import { colour } from "./theme.js";

const { Chart } = globalThis;
Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;

/** `y` formats a value. With `x`, which formats a time, points are `{x, y}`. A `share` runs from 0 to 1.
 * It lasts until `signal` ends. */
export function chart(label, signal, { type = "line", y, x, share, logarithmic, whole, legend = true }) {
  const canvas = h("canvas", { role: "img", "aria-label": label });
  const element = h("div.chart", canvas);
  const [stacked, muted] = [type === "bar", () => colour("muted")];
  const ticks = { color: muted, maxRotation: 0, maxTicksLimit: 6, autoSkipPadding: 16 };
  const drawn = new Chart(canvas, {
    type,
    options: {
      animation: false,
      maintainAspectRatio: false,
      interaction: { mode: x ? "nearest" : "index", axis: "x", intersect: false },
      scales: {
        x: {
          stacked,
          grid: { display: false },
          border: { display: false },
          ticks,
          ...(x && { type: "linear", bounds: "data", ticks: { ...ticks, callback: x } }),
        },
        y: {
          type: logarithmic ? "logarithmic" : "linear",
          stacked,
          max: share ? 1 : undefined,
          beginAtZero: !logarithmic,
          grid: { color: () => colour("line"), drawTicks: false },
          border: { display: false },
          ticks: {
            ...ticks,
            padding: 8,
            callback: y,
            precision: whole ? 0 : undefined,
            stepSize: share ? 0.5 : undefined,
          },
          afterBuildTicks: (axis) =>
            logarithmic && (axis.ticks = axis.ticks.filter(({ value }) => Number.isInteger(Math.log10(value)))),
        },
      },
      plugins: {
        legend: {
          display: legend,
          position: "bottom",
          align: "start",
          labels: { color: muted, boxWidth: 8, boxHeight: 8 },
        },
        tooltip: {
          callbacks: {
            label: (at) => ` ${at.dataset.label}: ${y(at.parsed.y)}`,
            ...(x && { title: ([at]) => x(at.parsed.x) }),
          },
        },
      },
    },
  });
  addEventListener("themechange", () => drawn.update(), { signal });
  signal.addEventListener("abort", () => drawn.destroy());

  /** Each of `sets` has a `label`, a `tone` and `data`. What the user hid by the legend stays hidden. */
  function show(labels, sets) {
    if (signal.aborted) return;
    const known = new Map(drawn.data.datasets.map((each) => [each.label, each]));
    drawn.data.labels = labels;
    drawn.data.datasets = sets.map(({ tone, ...set }) => {
      const paint = () => colour(tone);
      // A point with no neighbour has no line to show it.
      const pointRadius = ({ dataIndex: at }) => (set.data[at - 1] == null && set.data[at + 1] == null ? 3 : 0);
      const look = {
        borderColor: paint,
        backgroundColor: paint,
        borderWidth: stacked ? 0 : 2,
        maxBarThickness: 22,
        pointRadius,
      };
      return Object.assign(known.get(set.label) ?? {}, look, set);
    });
    drawn.update();
  }
  return Object.assign(element, { show });
}

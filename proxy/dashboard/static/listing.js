// A live list, and beside it the item that is open.

import { missing } from "./api.js";
import { fill, h, latest, reconcile } from "./dom.js";
import { button, empty } from "./parts.js";
import { changed, go, route } from "./route.js";

/** `load(params)` gives a page of items and `open(id)` one item's details. `none(params)` is for an empty list. */
export function listing({ load, row, open, none, hint, gone }) {
  const [rows, footer, detail] = [
    h("div.rows"),
    h("div"),
    h("aside.card.detail", { tabindex: -1, "aria-label": "Details" }),
  ];
  const element = h("div.split.listing", h("div.card.flush", rows, footer), detail);
  let shown = null;

  const mark = () => {
    for (const each of rows.children) {
      each.href = changed({ id: each.dataset.id });
      each.setAttribute("aria-current", each.dataset.id === route().params.id);
    }
  };
  const showList = latest(load, ({ results, next }, params) => {
    reconcile(rows, results, (item) => h("a.row", row(item)));
    const pager = () =>
      h(
        "div.pager",
        params.cursor && button("Newest", () => go({ cursor: null })),
        next && button("Older", () => go({ cursor: next })),
      );
    reconcile(footer, [{ ...params, id: "footer", next, any: results.length > 0 }], ({ any }) =>
      any || params.cursor ? pager() : none(params),
    );
    element.classList.toggle("bare", !results.length && !params.id);
    mark();
  });
  const showDetail = latest(
    (id) => id && open(id).catch(missing),
    (content, id) => {
      const close = button("Close", () => go({ id: null }), { class: "close" });
      fill(detail, id ? [close, content ?? empty(...gone)] : empty(...hint));
      detail.scrollTop = 0;
      if (id) detail.focus({ preventScroll: true });
      // On a phone it takes the list's place, however far that was scrolled.
      if (id && detail.getBoundingClientRect().top < 0) detail.scrollIntoView();
    },
  );

  async function update(params) {
    const before = shown;
    shown = params.id;
    element.classList.toggle("open", Boolean(shown));
    if (before && !shown) [...rows.children].find((each) => each.dataset.id === before)?.focus();
    await Promise.all([showList(params), before !== shown && showDetail(shown)]);
  }
  return { element, update, poll: showList };
}

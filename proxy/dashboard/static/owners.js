// A dialog in which to find a user or a space.

import { debounce, fill, h, latest } from "./dom.js";
import { count } from "./format.js";
import { badge, button, dialog } from "./parts.js";
import { link } from "./route.js";

export function chooseOwner(api) {
  const [rows, note] = [h("div.rows.owners"), h("p.meta")];
  const row = ({ name, kind }) =>
    h(
      "a.row",
      { href: link("memory", { [kind]: name }), onclick: () => box.close() },
      h("span.text", name),
      badge(kind === "user" ? "User" : "Space"),
    );
  const find = latest(
    () => api.get("owners", { q: input.value.trim(), limit: 50 }),
    ({ results, total }) => {
      fill(rows, results.map(row));
      fill(
        note,
        total
          ? total > results.length && `${results.length} of ${count(total)}. Type to find the others.`
          : "No name matches.",
      );
    },
  );
  const input = h("input", {
    type: "search",
    placeholder: "Search by name",
    "aria-label": "Search by name",
    oninput: debounce(find),
  });
  const box = dialog(
    "Users and spaces",
    input,
    rows,
    note,
    h(
      "div.actions",
      button("Cancel", () => box.close()),
    ),
  );
  return find();
}

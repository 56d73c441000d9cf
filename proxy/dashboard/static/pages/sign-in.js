import { client, session } from "../api.js";
import { fill, h } from "../dom.js";
import { button, field } from "../parts.js";

export function signIn(problem) {
  const key = h("input", { type: "password", autocomplete: "off", autofocus: true, required: true });
  const error = h("p.error", { role: "alert" }, problem);

  async function enter(given) {
    try {
      await client(given).get("tenants");
      session.key = given;
      location.reload();
    } catch (refusal) {
      fill(error, refusal.message);
    }
  }

  const onsubmit = (event) => {
    event.preventDefault();
    enter(key.value.trim());
  };
  return h(
    "main.sign-in",
    h(
      "form.card",
      { onsubmit },
      h("img", { src: "dashboard/icon.svg", alt: "" }),
      h("h1", "Sign in to memoproxy"),
      h("p.muted", "Your app's key shows its own cache and memories. The operator's key shows every tenant's."),
      field("Key", key),
      error,
      h("button.primary", "Sign in"),
      button("Continue without a key", () => enter("")),
      h(
        "p.meta",
        "The link that the proxy prints when it starts signs you in as the operator. A key is kept in this tab only.",
      ),
    ),
  );
}

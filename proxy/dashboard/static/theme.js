// Light or dark: the system's, until the user chooses the other.

const STORED = "memoproxy.theme";
const dark = matchMedia("(prefers-color-scheme: dark)");
const system = () => (dark.matches ? "dark" : "light");
const root = document.documentElement;
let resolved = {};

function apply() {
  root.dataset.theme = localStorage.getItem(STORED) ?? system();
  resolved = {};
  dispatchEvent(new Event("themechange"));
}

export function toggleTheme() {
  const other = root.dataset.theme === "dark" ? "light" : "dark";
  if (other === system()) localStorage.removeItem(STORED);
  else localStorage.setItem(STORED, other);
  apply();
}

/** A colour of the stylesheet's, for a canvas. */
export function colour(name) {
  if (!resolved[name]) {
    const probe = root.appendChild(document.createElement("span"));
    probe.style.color = `var(--${name})`;
    resolved[name] = getComputedStyle(probe).color;
    probe.remove();
  }
  return resolved[name];
}

dark.addEventListener("change", apply);
apply();

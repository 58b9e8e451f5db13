/** Light or dark: the system's choice, until the user makes one. app.css has the colours. */

const system = matchMedia("(prefers-color-scheme: dark)");
const known = new Map<string, string>();

export function isDark(): boolean {
  return document.documentElement.dataset.theme === "dark";
}

function apply(theme: string | null): void {
  document.documentElement.dataset.theme = theme ?? (system.matches ? "dark" : "light");
  known.clear();
  dispatchEvent(new Event("themechange"));
}

/** A browser may refuse all storage. */
function storage(): Storage | undefined {
  try {
    return localStorage;
  } catch {
    return undefined;
  }
}

export function startTheme(): void {
  const follow = () => apply(storage()?.getItem("theme") ?? null);
  system.addEventListener("change", follow);
  follow();
}

export function toggleTheme(): void {
  const theme = isDark() ? "light" : "dark";
  storage()?.setItem("theme", theme);
  apply(theme);
}

/** The value of the custom property `--NAME`. */
export function color(name: string): string {
  let value = known.get(name);
  if (value === undefined) {
    value = getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
    known.set(name, value);
  }
  return value;
}

/** The name of a colour that a function has in every view. */
export function tintOf(name: string): string {
  let hash = 0;
  for (let i = 0; i < name.length; i++) hash = Math.imul(hash ^ name.charCodeAt(i), 16777619);
  return `tint-${(hash >>> 8) % 8}`;
}

import { fill, h } from "../lib/dom";
import type { Page } from "../lib/route";
import { heading, notice } from "../widgets/parts";

/** The gateway answers with a cookie that no script can read, so the page keeps no token. */
export function showSignIn(page: Page, then: () => Promise<void>): void {
  const token = h("input", { type: "password", required: true, autocomplete: "current-password" });
  const problem = h("div");
  const signIn = async () => {
    const headers = { Authorization: `Bearer ${token.value.trim()}` };
    const response = await fetch("sign-in", { method: "POST", headers });
    if (response.ok) return then();
    const { error } = (await response.json()) as { error: { message: string } };
    throw new Error(error.message);
  };
  const submit = (event: Event) => {
    event.preventDefault();
    signIn().catch((error: Error) => fill(problem, notice(error.message)));
  };
  const form = h(
    "form",
    { class: "card stack narrow", submit },
    heading("Sign in", "Use the token that you give as KILN_TOKEN."),
    h("label", "stack", "Token", token),
    problem,
    h("button", "primary", "Sign in"),
  );
  fill(page.root, form);
  token.focus();
}

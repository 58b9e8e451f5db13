/** The frame around the views, and the choice of a view by the address. */

import "./app.css";
import { ApiError } from "./api/client";
import { fill, h, successor } from "./lib/dom";
import { type Page, enterRoute, href } from "./lib/route";
import { startTheme, toggleTheme } from "./lib/theme";
import { showBuild } from "./views/build";
import { showComparison } from "./views/comparison";
import { showGpu } from "./views/gpu";
import { showHeap } from "./views/heap";
import { showHeapDiff } from "./views/heap_diff";
import { showBuilds, showProfiles, showRuns } from "./views/lists";
import { showOverview } from "./views/overview";
import { showRun } from "./views/run";
import { showSignIn } from "./views/sign_in";
import { button, empty, heading, link } from "./widgets/parts";

type View = (page: Page) => Promise<void> | void;

const SECTIONS = { Overview: "", Builds: "builds", Runs: "runs", Heap: "heap", GPU: "gpu" };

/** An id stands as "*". */
const VIEWS = new Map<string, View>([
  ["", showOverview],
  ["builds", showBuilds],
  ["builds/*", showBuild],
  ["builds/*/vs/*", showComparison],
  ["runs", showRuns],
  ["runs/*", showRun],
  ["runs/*/flame", showRun],
  ["runs/*/functions", showRun],
  ["runs/*/map", showRun],
  ["heap", showProfiles],
  ["heap/*", showHeap],
  ["heap/*/vs/*", showHeapDiff],
  ["gpu", showGpu],
]);

const navigation = h("nav", { "aria-label": "Sections" });
const signOut = button("Sign out", () => void fetch("sign-out", { method: "POST" }).then(start));
const main = h("main", { tabindex: -1 });
const nextSignal = successor(new AbortController().signal);
let isSignedOut = false;

function showFailure(page: Page, error: Error): void {
  const status = error instanceof ApiError ? error.status : "";
  if (status === "UNAUTHENTICATED") return showSignIn(page, start);
  const title = status === "NOT_FOUND" ? "Not found" : "This cannot be shown";
  const command = status === "UNAVAILABLE" ? "kiln status" : undefined;
  fill(page.root, heading(title, "", button("Try again", show)), empty(error.message, command));
}

function show(): void {
  const page: Page = { ...enterRoute(), root: h("div", "stack"), signal: nextSignal() };
  fill(
    navigation,
    Object.entries(SECTIONS).map(([name, part]) =>
      h(
        "a",
        { href: href([part]), "aria-current": part === (page.parts[0] ?? "") && "page" },
        name,
      ),
    ),
  );
  fill(main, page.root);
  if (isSignedOut) return showSignIn(page, start);
  const view = VIEWS.get(page.parts.map((part, i) => (i % 2 ? "*" : part)).join("/"));
  if (!view) return showFailure(page, new ApiError("NOT_FOUND", "There is no such page."));
  page.root.ariaBusy = "true";
  void (async () => view(page))()
    .catch((error: Error) => page.signal.aborted || showFailure(page, error))
    .finally(() => (page.root.ariaBusy = null));
}

async function readSession(): Promise<string | undefined> {
  const answer = await fetch("session").catch(() => undefined);
  return (await answer?.text())?.trim();
}

async function start(): Promise<void> {
  const session = await readSession();
  isSignedOut = session === "signed-out";
  signOut.hidden = session !== "signed-in";
  show();
}

startTheme();
signOut.hidden = true;
fill(
  document.body,
  h(
    "header",
    "top",
    link(href([]), h("img", { src: "icon.svg", alt: "", width: 24, height: 24 }), "Kiln"),
    navigation,
    signOut,
    button("◐", toggleTheme, "Switch between light and dark"),
  ),
  main,
);
addEventListener("hashchange", () => {
  show();
  main.focus({ preventScroll: true });
});
// A stream does not tell whether it was refused.
addEventListener("streambroken", () => {
  if (!signOut.hidden)
    void readSession().then((session) => (session === "signed-out" ? start() : undefined));
});
void start();

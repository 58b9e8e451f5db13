/** What holds for all views: themes, narrow windows, hostile text, failures, and signing in. */

const assert = require("node:assert/strict");
const fs = require("node:fs");

function everyView({ builds, run, sampled, heaps }) {
  return {
    overview: "#/",
    builds: "#/builds",
    build: `#/builds/${builds[1].id}?command=0`,
    comparison: `#/builds/${builds[0].id}/vs/${builds[1].id}`,
    runs: "#/runs",
    timeline: `#/runs/${run.id}`,
    flame: `#/runs/${sampled.id}/flame`,
    functions: `#/runs/${run.id}/functions`,
    map: `#/runs/${run.id}/map`,
    profiles: "#/heap",
    heap: `#/heap/${heaps[0]}`,
    heap_diff: `#/heap/${heaps[0]}/vs/${heaps[1]}`,
    gpu: "#/gpu",
  };
}

exports.every_view_fits_a_narrow_dark_window = async (visit, facts) => {
  await visit.page.emulateMedia({ colorScheme: "dark" });
  await visit.page.setViewportSize({ width: 420, height: 800 });
  for (const [name, hash] of Object.entries(everyView(facts))) {
    await visit.open(hash);
    if (["overview", "gpu"].includes(name)) await visit.shows("Live");
    assert.equal(await visit.page.locator("html").getAttribute("data-theme"), "dark");
    await visit.shoot(`narrow-${name}`);
  }
};

exports.the_keyboard_reaches_sections_and_the_theme = async (visit) => {
  const { page } = visit;
  const background = () =>
    page.evaluate(() => document.defaultView.getComputedStyle(document.body).backgroundColor);
  await visit.open("#/");
  const light = await background();
  for (const key of ["Tab", "Tab", "Tab", "Enter"]) await page.keyboard.press(key);
  await page.getByRole("heading", { name: "Builds" }).waitFor();
  await page.keyboard.press("Shift+Tab");
  await page.keyboard.press("Enter");
  const dark = await background();
  assert.notEqual(dark, light);
  await page.goBack();
  await page.getByRole("heading", { name: "Overview" }).waitFor();
  await visit.open("#/");
  assert.equal(await background(), dark);
};

exports.markup_stays_text = async (visit, { nasty, odd_run, odd_heap, builds }) => {
  const has = async (selector, wanted = nasty) => {
    const texts = () => visit.page.locator(selector).allTextContents();
    await visit.until(async () => (await texts()).some((text) => text.includes(wanted)));
    assert.equal(await visit.page.locator("main img").count(), 0);
  };
  for (const [hash, selector] of [
    ["#/builds", ".chip"],
    [`#/builds/${builds[1].id}`, ".chip"],
    ["#/runs", "td a"],
    [`#/runs/${odd_run}/functions`, "td a"],
    [`#/runs/${odd_run}/map?function=0`, ".panel h3"],
    [`#/runs/${odd_run}`, "option"],
    [`#/runs?label=${encodeURIComponent(nasty)}`, ".empty"],
  ]) {
    await visit.open(hash);
    await has(selector);
  }
  await visit.open(`#/heap/${odd_heap}`);
  await has("h1", nasty.slice(0, nasty.indexOf("'")));
  await visit.open(`#/runs/${odd_run}/flame`);
  await visit.page.locator("canvas").hover({ position: { x: 50, y: 30 } });
  await has(".tip");
  await visit.open(`#/builds/${builds[1].id}`);
  await visit.follow(visit.page.locator(".chip", { hasText: "note=" }));
  assert.equal((await visit.rows()).length, 1);
};

exports.what_is_not_there_is_said = async (visit, { run }) => {
  for (const hash of ["#/nowhere", "#/%", `#/runs/${"0".repeat(run.id.length)}`]) {
    await visit.open(hash);
    assert.equal(await visit.page.locator("h1").textContent(), "Not found");
  }
  await visit.shoot("not-found");
  visit.expectFailure("404");
};

exports.empty_views_give_the_command = async (visit) => {
  for (const [hash, command] of [
    ["", "kiln build -- make -j8"],
    ["builds", "kiln build -- make -j8"],
    ["runs", "kiln trace record -- ./app"],
    ["heap", "kiln heap run -- ./app"],
    ["gpu", "kiln up"],
  ]) {
    await visit.open(`#/${hash}`);
    await visit.page.locator(".empty code", { hasText: command }).first().waitFor();
    await visit.shoot(`empty-${hash}`);
  }
};

exports.signing_in_leads_to_the_view = async (visit, { tokens }) => {
  const signIn = async (token) => {
    await visit.page.getByLabel("Token").fill(token);
    await visit.page.keyboard.press("Enter");
  };
  await visit.open("#/runs");
  await signIn("wrong");
  await visit.shows("does not know this token");
  visit.expectFailure("401");
  await visit.shoot("sign-in");
  await signIn("reader-secret");
  await visit.shows("No run has been recorded yet.");
  assert.equal(await visit.page.evaluate(() => document.cookie), "");
  await visit.open("#/");
  await visit.shows("Live");
  await visit.button("Sign out").click();
  await visit.page.getByLabel("Token").waitFor();
  await visit.open("#/");
  await signIn("reader-secret");
  await visit.shows("Live");
  fs.writeFileSync(tokens, "read-only another\n");
  await visit.page.getByLabel("Token").waitFor();
};

const assert = require("node:assert/strict");

exports.a_build_shows_hits_misses_reasons_and_advice = async (visit, { builds, advised }) => {
  await visit.open("#/builds");
  await visit.shoot("builds");
  await visit.follow(visit.page.locator("tbody .wide > a:not(.chip)").first());
  assert.ok(visit.page.url().endsWith(`#/builds/${builds[1].id}`));
  assert.deepEqual(await visit.figure("Hit rate"), [`${(100 * builds[1].hit_rate).toFixed(1)}%`]);
  for (const color of ["hit", "miss", "program", "critical"])
    assert.ok((await visit.pixels(visit.card("Timeline"), color)).count > 0, color);
  const firsts = async (title) => (await visit.rows(visit.card(title))).map(([first]) => first);
  assert.deepEqual(await firsts("Critical path"), builds[1].critical_path);
  assert.match((await firsts("Why commands ran")).join(), /one\.h/);
  assert.deepEqual(await firsts("Where the time went"), builds[1].shares);
  assert.deepEqual(await firsts("All programs"), builds[1].programs);
  await visit.card("All programs").getByRole("button", { name: "make", exact: true }).click();
  await visit.setting("program");
  await visit.open(new URL(visit.page.url()).hash);
  assert.match(await visit.card("Chosen program").locator("code").innerText(), /make -B/);
  await visit.shoot("programs");
  await visit.page.getByLabel("Search commands").fill("MAIN");
  assert.deepEqual(await firsts("All commands"), ["clang main.c"]);
  await visit.setting("search");
  await visit.open(new URL(visit.page.url()).hash.replace(builds[1].id, "latest"));
  assert.deepEqual(await firsts("All commands"), ["clang main.c"]);
  await visit.open(`#/builds/${advised.id}`);
  const outcomes = (await visit.rows(visit.card("All commands"))).map((row) => row[1]);
  assert.deepEqual(outcomes.sort(), ["failed", "query", "uncached"]);
  await visit.shoot("advice");
  assert.ok(advised.advice.length > 0);
  assert.deepEqual(await visit.card("Advice").locator("strong").allTextContents(), advised.advice);
};

exports.a_build_shows_its_use_of_the_store = async (visit, { with_store }) => {
  await visit.open(`#/builds/${with_store}`);
  assert.deepEqual(await visit.card("Shared store").locator("dd").allTextContents(), [
    "30.0 ms, summed over the commands",
    "8 of 10 look-ups",
    "2 commands",
    "5.00 MiB",
    "1.00 MiB",
    "12 entries, 4.00 MiB",
    "6 entries, 3.00 MiB (50.0%)",
  ]);
  await visit.shoot("store");
};

exports.a_click_goes_down_to_the_profiles = async (visit, { builds }) => {
  const chosen = visit.card("Chosen command");
  await visit.open(`#/builds/${builds[1].id}`);
  const { x, y } = await visit.pixels(visit.card("Timeline"), "miss");
  await visit.card("Timeline").locator("canvas").click({ position: { x, y } });
  assert.match(await chosen.locator("dl").innerText(), /Outcome\s+miss/);
  await visit.card("All commands").getByRole("button", { name: "clang a.c", exact: true }).click();
  await visit.setting("command", (index) => index === String(builds[1].index_of_a));
  await visit.open(new URL(visit.page.url()).hash);
  assert.equal(await chosen.locator("h3").textContent(), "clang a.c");
  await chosen.locator(".timeline[data-range]").waitFor();
  await visit.until(async () => {
    await chosen.locator("canvas").press("n");
    return (await chosen.locator("[aria-live]").textContent()).startsWith("Backend");
  });
  await visit.shoot("build");
  await visit.follow(visit.link("Its heap profile"));
  const commands = (await visit.rows(visit.card("Processes"))).map(([command]) => command);
  assert.ok(commands.length > 0 && commands.every((command) => / a\.c/.test(command)), commands);
  await visit.shoot("heap-of-a-command");
  await visit.follow(visit.link("All processes"));
  assert.ok((await visit.rows(visit.card("Processes"))).length > commands.length);
};

exports.two_builds_stand_side_by_side = async (visit, { builds }) => {
  await visit.open("#/builds");
  for (const { id } of builds) await visit.page.getByLabel(`Compare ${id}`).check();
  await visit.follow(visit.button("Compare two"));
  const rates = builds.map((build) => `${(100 * build.hit_rate).toFixed(1)}%`);
  assert.deepEqual(await visit.figure("Hit rate"), rates);
  assert.equal((await visit.pixels(visit.card("Before"), "hit")).count, 0);
  assert.ok((await visit.pixels(visit.card("After"), "hit")).count > 0);
  const row = (await visit.rows(visit.card("What changed"))).find(([name]) => name === "clang b.c");
  assert.deepEqual(row.slice(1, 3), ["miss", "hit"]);
  await visit.shoot("comparison");
  await visit.button("Zoom in").first().click();
  const range = `${await visit.setting("from")}-${await visit.setting("to")}`;
  await visit.card("After").locator(`[data-range="${range}"]`).waitFor();
  await visit.follow(visit.link("Swap"));
  assert.deepEqual(await visit.figure("Hit rate"), rates.reverse());
};

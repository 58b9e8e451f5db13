/** The profiles are of known.c, at the scales 1 and 3. */

const assert = require("node:assert/strict");

async function matched(visit, name) {
  await visit.page.getByLabel("Search functions").fill(name);
  return (await visit.page.locator("output").textContent()).replace(/ matched.*/, "");
}

exports.a_heap_profile_has_a_chart_and_three_flame_graphs = async (visit, { heaps }) => {
  await visit.open("#/heap");
  await visit.shoot("profiles");
  await visit.follow(visit.page.locator(`a[href="#/heap/${heaps[0]}"]`));
  const chart = visit.card("Retained bytes over time");
  await visit.until(async () => (await visit.pixels(chart, "series-0")).count > 100);
  await visit.shoot("heap");
  for (const [measure, expected] of [
    ["Retained", ["977 KiB", "No match", "No match"]],
    ["Allocated", ["977 KiB", "1.43 MiB", "2.86 MiB"]],
    ["Peak", ["No match", "No match", "2.86 MiB"]],
  ]) {
    await visit.follow(visit.link(measure));
    const found = [];
    for (const name of ["planted_leak", "churn", "spike"]) found.push(await matched(visit, name));
    assert.deepEqual(found, expected);
  }
};

exports.a_search_does_not_undo_the_click_after_it = async (visit, { heaps }) => {
  await visit.open(`#/heap/${heaps[0]}?measure=allocated`);
  // The search's timer ends after the address has changed, and before the page is told of that.
  const hash = await visit.page.getByLabel("Search functions").evaluate((input) => {
    const view = document.defaultView;
    const { setTimeout } = view;
    const timers = [];
    view.setTimeout = (callback) => timers.push(callback);
    input.value = "spike";
    input.dispatchEvent(new view.Event("input"));
    view.setTimeout = setTimeout;
    view.location.hash = "#/builds";
    for (const callback of timers) callback();
    return [timers.length, view.location.hash];
  });
  assert.deepEqual(hash, [1, "#/builds"]);
};

exports.two_heap_profiles_show_what_grew = async (visit, { heaps }) => {
  await visit.open("#/heap");
  for (const id of heaps) await visit.page.getByLabel(`Compare ${id}`).check();
  await visit.follow(visit.button("Compare two"));
  await visit.follow(visit.link("Retained"));
  assert.deepEqual(await visit.figure("Change"), ["+1.91 MiB"]);
  const [[stack, ...sizes]] = await visit.rows(visit.card("What changed"));
  assert.match(stack, /^planted_leak ← main/);
  assert.deepEqual(sizes.slice(0, 3), ["977 KiB", "2.86 MiB", "+1.91 MiB"]);
  await visit.until(async () => (await visit.pixels(visit.page, "grew")).count > 0);
  await visit.shoot("heap-diff");
  await visit.follow(visit.link("Swap"));
  assert.deepEqual(await visit.figure("Change"), ["−1.91 MiB"]);
};

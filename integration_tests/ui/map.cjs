/** The code map's replay. */

const assert = require("node:assert/strict");

const text = (visit, selector) => visit.page.locator(selector).textContent();
const picture = async (visit) =>
  (await visit.page.locator(".scene canvas").screenshot()).toString("hex");

exports.the_map_lights_entries_and_sends_pulses = async (visit, { run, descent_ns }) => {
  const { page } = visit;
  await visit.open(`#/runs/${run.id}/map?t=0&speed=0.000001`);
  await page.locator(".captions span").first().waitFor();
  const places = await page.locator(".captions span").allTextContents();
  assert.deepEqual(places.sort(), ["shop", "shop.c", "till.c"]);
  const cold = await picture(visit);
  // Just after main has called descend, and when the other threads have ended.
  await visit.open(`#/runs/${run.id}/map?t=${descent_ns}&speed=0.000001`);
  assert.equal(await text(visit, "[data-activity]"), "2 functions lit, 1 call on the way");
  await visit.until(async () => (await picture(visit)) !== cold);
  await page.getByLabel("Threads").selectOption("1");
  await visit.until(async () => (await text(visit, "[data-activity]")) === "");
  await visit.setting("thread");
};

exports.the_map_plays_pauses_and_scrubs = async (visit, { long_run }) => {
  const { page } = visit;
  const slider = page.getByLabel("Time", { exact: true });
  await visit.open(`#/runs/${long_run.id}/map?t=0`);
  await page.getByLabel("Speed").selectOption({ label: "1.00 µs a second" });
  await visit.button("Play").click();
  await visit.until(async () =>
    / [1-9]\d* calls? on the way/.test(await text(visit, "[data-activity]")),
  );
  await page.locator(".scene").press(" ");
  await visit.button("Play").waitFor();
  await visit.setting("t", (ns) => ns > 0);
  const paused = await text(visit, ".clock");
  await picture(visit);
  assert.equal(await text(visit, ".clock"), paused);
  await slider.fill("500");
  await visit.setting("t", (ns) => Math.abs(ns - long_run.duration_ns / 2) <= 1);
  await page.getByLabel("Speed").selectOption("1");
  await visit.button("Play").click();
  await visit.until(async () => (await slider.inputValue()) === "1000");
  await visit.button("Play").waitFor();
};

exports.a_click_on_the_map_shows_the_function = async (visit, { run }) => {
  const { page } = visit;
  await visit.open(`#/runs/${run.id}/map`);
  // A function's caption stands just above its roof.
  const caption = page.locator(".captions .function").first();
  const [name, { x, y, width, height }] = [
    await caption.textContent(),
    await caption.boundingBox(),
  ];
  await page.mouse.click(x + width / 2, y + height / 2 + 16);
  assert.equal(await text(visit, ".panel h3"), name);
  assert.match(await text(visit, ".panel dl"), /Source.*\.c:\d+Module.*Self time[\d.]+ .?s/);
  await visit.setting("function");
  await page.getByLabel("Time", { exact: true }).fill("600");
  await visit.shoot("map");
  await page.locator(".scene").press("Escape");
  assert.ok(await page.locator(".panel").isHidden());
  await page.keyboard.press("n");
  assert.equal(await text(visit, ".panel h3"), name);
};

exports.a_sampled_map_has_heat_and_edges = async (visit, { sampled }) => {
  await visit.open(`#/runs/${sampled.id}/map`);
  await visit.shows("calls seen in stacks");
  await visit.page.locator(".captions .function", { hasText: "grind" }).waitFor();
  await visit.shoot("map-sampled");
  const hot = await picture(visit);
  await visit.page.getByLabel("Time", { exact: true }).fill("0");
  await visit.page.locator(".captions .function").first().waitFor({ state: "detached" });
  assert.notEqual(await picture(visit), hot);
  assert.equal(await text(visit, "[data-activity]"), "");
};

exports.heat_is_self_time_also_where_calls_are_too_many_to_read = async (visit, { dense_run }) => {
  const soFar = async (settings) => {
    await visit.open(`#/runs/${dense_run}/map?${settings}`);
    const [, value, unit] = /So far([\d.]+) (m?s)/.exec(await text(visit, ".panel dl"));
    return value * (unit === "s" ? 1000 : 1);
  };
  for (const [index, ms] of [1200, 400, 2400].entries()) {
    assert.equal(await soFar(`function=${index}`), ms);
    const half = await soFar(`function=${index}&t=2000000000`);
    assert.ok(Math.abs(half / ms - 0.5) < 0.1, `${half} of ${ms}`);
  }
};

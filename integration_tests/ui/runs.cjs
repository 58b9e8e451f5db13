const assert = require("node:assert/strict");
const fs = require("node:fs");

const status = (visit) => visit.page.locator(".tools [aria-live]").textContent();

exports.the_timeline_is_fed_at_the_screens_resolution = async (visit, { long_run }) => {
  const { page } = visit;
  const asked = [];
  page.on("request", (request) => asked.push(new URL(request.url())));
  const range = () => page.locator(".timeline[data-range]").getAttribute("data-range");
  const change = async (act) => {
    const before = await range();
    await act();
    await visit.until(async () => (await range()) !== before);
    return (await range()).split("-").map(Number);
  };
  await visit.open(`#/runs/${long_run.id}`);
  assert.equal(await range(), `0-${long_run.duration_ns}`);
  const [start, end] = await change(() => visit.button("Zoom in").click());
  assert.ok(Math.abs(end - start - long_run.duration_ns / 2) <= 1);
  // The browser asks for the page's icon when it likes.
  const last = asked.findLast((url) => /Timeline/.test(url.pathname));
  const query = Object.fromEntries(last.searchParams);
  assert.deepEqual([+query.start_ns, +query.end_ns], [start, end]);
  assert.ok(query.resolution > 900 && query.resolution < 1280);
  assert.ok(asked.every((url) => !/ReadRun/.test(url) || /no_events/.test(url)));
  const [later] = await change(() => page.locator("canvas").press("ArrowRight"));
  assert.ok(later > start);
  await page.locator("canvas").hover();
  await page.keyboard.down("Control");
  const [from, to] = await change(() => page.mouse.wheel(0, -900));
  await page.keyboard.up("Control");
  assert.ok(to - from < (end - start) / 10);
  await visit.setting("from", (value) => value === String(from));
  await visit.open(new URL(page.url()).hash);
  assert.equal(await range(), `${from}-${to}`);
  await visit.shoot("timeline-zoomed");
};

exports.the_timeline_has_a_track_for_each_thread = async (visit, { run }) => {
  const canvas = visit.page.locator("canvas");
  await visit.open("#/runs");
  await visit.shoot("runs");
  await visit.follow(visit.page.locator(`a[href="#/runs/${run.id}"]`));
  await visit.page.locator(".timeline[data-range]").waitFor();
  await canvas.press("n");
  assert.match(await status(visit), /^main · .*shop\.c:\d+$/);
  await visit.shoot("timeline");
  for (const key of ["n", "Enter"]) await canvas.press(key);
  await visit.page.locator('.timeline:not([data-range^="0-"])').waitFor();
  await canvas.press("n");
  assert.match(await status(visit), /^descend/);
  await canvas.press("0");
  const height = () => visit.page.locator(".surface").evaluate((element) => element.scrollHeight);
  assert.ok((await height()) < 30 * 20);
  await visit.button("All rows").click();
  assert.ok((await height()) > 200 * 20);
  assert.equal(await visit.page.locator("option").count(), 1 + run.thread_count);
  await visit.page.getByLabel("Threads").selectOption("thread=1");
  await visit.setting("thread");
  await visit.until(async () => {
    await canvas.press("n");
    return (await status(visit)).startsWith("serve");
  });
  await visit.page.getByText("Download").click();
  const download = visit.page.waitForEvent("download");
  await visit.link("Folded").click();
  assert.equal((await download).suggestedFilename(), `kiln-${run.id}.folded`);
  assert.match(fs.readFileSync(await (await download).path(), "utf8"), /^serve;round_off \d+$/m);
};

exports.the_flame_graph_is_searched_and_zoomed = async (visit, { sampled, grind_share }) => {
  const { page } = visit;
  await visit.open(`#/runs/${sampled.id}/flame`);
  assert.equal(await page.locator("h1").textContent(), "busy (perf.data)");
  await visit.shoot("flame");
  assert.equal((await visit.pixels(page, "match")).count, 0);
  await page.getByLabel("Search functions").fill("GRIND");
  const share = /matched \(([\d.]+)%\)/.exec(await page.locator("output").textContent())[1];
  assert.ok(Math.abs(share - 100 * grind_share) < 0.1);
  await visit.setting("search");
  await visit.open(new URL(page.url()).hash);
  const { count, x, y } = await visit.pixels(page, "match");
  await page.locator("canvas").click({ position: { x, y } });
  assert.match(await status(visit), /^grind/);
  const zoomed = await visit.pixels(page, "match");
  assert.ok(zoomed.count > count);
  await visit.setting("zoom");
  const address = new URL(page.url()).hash;
  await page.keyboard.press("ArrowUp");
  assert.match(await status(visit), /^descend/);
  await page.getByLabel("Search functions").fill("no such thing");
  await visit.shows("No match");
  await visit.open(address);
  assert.ok((await visit.pixels(page, "match")).count >= zoomed.count);
};

exports.the_functions_are_sorted_and_searched = async (visit, { run }) => {
  const calls = async () => (await visit.rows()).map((row) => `${row[0]} ${row[4]}`);
  await visit.open(`#/runs/${run.id}/functions`);
  await visit.shoot("functions");
  await visit.button("Calls").click();
  assert.deepEqual((await calls()).slice(-3), ["descend 200", "serve 2", "main 1"]);
  await visit.button("Calls").press("Enter");
  await visit.setting("sort", (order) => order === "Calls");
  await visit.open(new URL(visit.page.url()).hash);
  assert.deepEqual((await calls()).slice(0, 3), ["main 1", "serve 2", "descend 200"]);
  await visit.page.getByLabel("Search functions").fill("till.c");
  assert.deepEqual((await calls()).sort(), ["ring_up 1,400", "round_off 2,800"]);
  await visit.follow(visit.link("ring_up"));
  await visit.shows(" matched");
};

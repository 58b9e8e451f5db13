/** The views that follow the farm as it changes. */

const assert = require("node:assert/strict");
const { execFileSync, spawn } = require("node:child_process");

exports.the_overview_is_live = async (visit, { profile, cwd, env }) => {
  const rate = (hits) => `${((100 * hits) / (hits + profile.others)).toFixed(1)}%`;
  await visit.open("#/");
  await visit.shows("Live");
  // The gateway's latest sample may be from before the last hit.
  await visit.until(async () => (await visit.figure("Hit rate"))[0] === rate(profile.hits));
  assert.match((await visit.figure("Time saved"))[0], /^[\d.]+ m?s$/);
  assert.match(await visit.page.locator("[data-phases=hit]").innerText(), /Hash headers/);
  assert.match(await visit.page.locator("[data-phases=miss]").innerText(), /Run the compiler/);
  const services = (await visit.rows(visit.card("Instances"))).map((row) => row[0] + row[2]);
  assert.deepEqual(services.slice(0, 4), ["cacheup", "storeup", "traceup", "heapup"]);
  execFileSync("kiln-cc", profile.hit, { cwd, env });
  await visit.until(async () => (await visit.figure("Hit rate"))[0] === rate(profile.hits + 1));
  await visit.until(async () => (await visit.pixels(visit.card("Compiles a second"), "hit")).count);
  await visit.shoot("overview");
};

exports.the_overview_marks_a_dead_replica = async (visit, { pid, address }) => {
  const health = async () => (await visit.rows()).find((row) => row[1] === address)[2];
  await visit.open("#/");
  await visit.shows("2 of 2");
  assert.equal(await health(), "up");
  process.kill(pid, "SIGKILL");
  await visit.shows("1 of 2");
  assert.equal(await health(), "down");
  await visit.shoot("overview-down");
};

exports.the_gpu_shows_blobs_reservations_and_lanes = async (visit, { blob, env }) => {
  await visit.open("#/gpu");
  await visit.shows("llvmpipe");
  await visit.settle();
  const [[digest, , size]] = await visit.rows(visit.card("Resident blobs"));
  assert.deepEqual([digest, size], [blob, "8.00 MiB"]);
  await visit.card("Lanes").locator("canvas").press("p");
  assert.match(await visit.card("Lanes").locator("[aria-live]").textContent(), /^write · .*MiB$/);
  const job = spawn("kiln", ["gpu", "run", "--reserve", "64M", "--", "cat"], { env });
  try {
    await visit.shows("64.0 MiB reserved");
    const [row] = await visit.rows(visit.card("Reservations"));
    assert.deepEqual(row.slice(1, 3), ["running", "64.0 MiB"]);
    await visit.shoot("gpu");
  } finally {
    job.stdin.end();
  }
  await visit.shows("No job holds or awaits memory.");
};

/**
 * Opens a run's timeline, and zooms in by steps of four down to single calls. Prints the milliseconds
 * until the first picture, and for each zoom, as JSON. usage: node gateway_screen.cjs URL
 */

const { launch } = require("../lib/browser.cjs");

const ZOOMS = 10;

/** Runs in the page. A timeline notes its range once it has drawn it; the next frame shows it. */
function watchTimeline() {
  const view = document.defaultView;
  view.nextPicture = () =>
    new Promise((resolve) => {
      const observer = new view.MutationObserver(() => {
        observer.disconnect();
        view.requestAnimationFrame(() => view.setTimeout(() => resolve(performance.now())));
      });
      observer.observe(document, { subtree: true, attributeFilter: ["data-range"] });
    });
  view.firstPicture = view.nextPicture();
}

/** Runs in the page. */
async function zoom() {
  const view = document.defaultView;
  const [start, picture] = [performance.now(), view.nextPicture()];
  for (let i = 0; i < 2; i++)
    document.querySelector("canvas").dispatchEvent(new view.KeyboardEvent("keydown", { key: "+" }));
  return (await picture) - start;
}

async function main(url) {
  const browser = await launch();
  const page = await browser.newPage({ viewport: { width: 1920, height: 1080 } });
  await page.addInitScript(watchTimeline);
  await page.goto(url, { waitUntil: "commit" });
  const times = [await page.evaluate(() => document.defaultView.firstPicture)];
  for (let i = 0; i < ZOOMS; i++) {
    await page.waitForTimeout(200);
    times.push(await page.evaluate(zoom));
  }
  console.log(JSON.stringify(times));
  await browser.close();
}

main(process.argv[2]);

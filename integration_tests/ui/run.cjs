/**
 * Plays scenarios in one Chromium. Each line of stdin is JSON with a scenario's file, name and facts.
 * The answer is a line of JSON with the failure, or null. A scenario fails on any error in the
 * console, any dialog, and any request that leaves the gateway.
 */

const assert = require("node:assert/strict");
const path = require("node:path");
const readline = require("node:readline");
const { launch } = require("../../tools/lib/browser.cjs");

const TIMEOUT_MS = 90000;

/** What the scenarios do and ask, beside Playwright's own. */
class Visit {
  constructor(page, facts) {
    this.page = page;
    this.facts = facts;
    this.problems = [];
    page.setDefaultTimeout(TIMEOUT_MS);
    page.on("pageerror", (error) => this.problems.push(error.stack));
    page.on("console", (line) => line.type() === "error" && this.problems.push(line.text()));
    page.on("dialog", (dialog) => this.problems.push(`a dialog: ${dialog.message()}`));
    page.on("request", (request) => {
      if (!request.url().startsWith(`${facts.url}/`)) this.problems.push(request.url());
    });
  }

  /** Loads the address anew, as one that somebody has sent. */
  async open(hash) {
    await this.page.goto("about:blank");
    await this.page.goto(`${this.facts.url}/${hash}`);
    await this.settle();
  }

  async settle() {
    await this.page.locator("main h1").waitFor();
    await this.until(async () => (await this.page.locator("[aria-busy]").count()) === 0);
  }

  /** Clicks what leads to another view, and waits for that. */
  async follow(locator) {
    const before = await this.page.locator("main > div").elementHandle();
    await locator.click();
    await this.until(() => before.evaluate((element) => !element.isConnected));
    await this.settle();
  }

  /** Playwright's own waits for a function would break the content security policy. */
  async until(condition) {
    for (const start = performance.now(); performance.now() - start < TIMEOUT_MS;) {
      const result = await condition();
      if (result) return result;
      await this.page.waitForTimeout(20);
    }
    assert.fail(`timed out waiting for ${condition}`);
  }

  /** Waits for the address to have this setting. */
  setting(name, isWanted = Boolean) {
    return this.until(() => {
      const value = new URL(this.page.url().replace("#/", "")).searchParams.get(name);
      return isWanted(value) && (value ?? true);
    });
  }

  /** Takes off the list the console's lines about answers that the scenario has caused. */
  expectFailure(words) {
    const others = this.problems.filter((problem) => !problem.includes(words));
    assert.notEqual(others.length, this.problems.length);
    this.problems = others;
  }

  card = (title) => this.page.locator(`section[aria-label="${title}"]`);
  link = (name) => this.page.getByRole("link", { name, exact: true });
  button = (name) => this.page.getByRole("button", { name, exact: true });
  figure = (name) => this.page.locator(`[data-figure="${name}"] strong`).allTextContents();
  shows = (text) => this.page.getByText(text).first().waitFor();

  /** The texts of a table's cells, row by row. */
  rows(within = this.page) {
    const cells = (rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent));
    return within.locator("tbody tr").evaluateAll(cells);
  }

  /** How many of a canvas's pixels have a colour of the theme, and where the middle one of them is. */
  pixels(within, name) {
    return within.locator("canvas").evaluate((canvas, name) => {
      const style = document.defaultView.getComputedStyle(canvas);
      const wanted = parseInt(style.getPropertyValue(`--${name}`).trim().slice(1), 16);
      const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
      const found = [];
      for (let i = 0; i < data.length; i += 4)
        if (((data[i] << 16) | (data[i + 1] << 8) | data[i + 2]) === wanted) found.push(i / 4);
      const at = found[found.length >> 1];
      return { count: found.length, x: at % canvas.width, y: Math.floor(at / canvas.width) };
    }, name);
  }

  /** The pictures land among Bazel's undeclared outputs. No view may be wider than the window. */
  async shoot(name) {
    const overflow = () => document.documentElement.scrollWidth - document.body.clientWidth;
    assert.equal(await this.page.evaluate(overflow), 0);
    const file = path.join(this.facts.pictures, `${name}.png`);
    await this.page.screenshot({ path: file, fullPage: true, caret: "initial" });
  }
}

async function play(browser, { file, name, facts }) {
  const viewport = { width: 1280, height: 800 };
  // A new page shares no cookies, storage or cache with the one before.
  const page = await browser.newPage({ viewport, ignoreHTTPSErrors: true, locale: "en-US" });
  const visit = new Visit(page, facts);
  try {
    await require(`./${file}`)[name](visit, facts);
    assert.deepEqual(visit.problems, []);
  } catch (error) {
    console.error(visit.problems, page.url(), await page.locator("body").innerText());
    throw error;
  } finally {
    await page.close();
  }
}

async function main() {
  const browser = await launch();
  try {
    for await (const line of readline.createInterface({ input: process.stdin })) {
      const failure = await play(browser, JSON.parse(line)).catch((error) => error.stack);
      console.log(JSON.stringify(failure ?? null));
    }
  } finally {
    await browser.close();
  }
}

main().catch((error) => {
  console.error(error);
  process.exitCode = 1;
});

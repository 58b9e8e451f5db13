/** Headless Chromium, for the web UI's tests and benchmark. NODE_PATH must lead to playwright-core. */

const fs = require("node:fs");
const path = require("node:path");
const { chromium } = require("playwright-core");

exports.launch = () => {
  // The shell has no windows to draw, which saves a third of the processor time.
  const candidates = ["chromium-headless-shell", "chromium"].flatMap((name) =>
    process.env.PATH.split(":").map((entry) => path.join(entry, name)),
  );
  return chromium.launch({
    executablePath: candidates.find((file) => fs.existsSync(file)),
    args: [
      // WebGL on the CPU.
      "--use-angle=swiftshader",
      "--enable-unsafe-swiftshader",
      "--disable-gpu-compositing",
      "--disable-accelerated-2d-canvas",
      "--disable-quic",
      "--disable-sync",
      "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ],
  });
};

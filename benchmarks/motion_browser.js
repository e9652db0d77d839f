// Validates a person's glTF, and uses their report in an offline browser: FOLDER CHROMIUM.
const assert = require("node:assert/strict");
const fs = require("node:fs");
const { pathToFileURL } = require("node:url");
const validator = require("gltf-validator");
const { chromium } = require("playwright-core");

const [folder, executablePath] = process.argv.slice(2);

async function validate() {
  const { issues } = await validator.validateBytes(new Uint8Array(fs.readFileSync(`${folder}/motion.glb`)));
  assert.deepEqual(issues.messages.filter(({ severity }) => severity < 2), []);
  console.log(`Khronos' validator ${validator.version()}: no errors and no warnings`);
}

async function use(page) {
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
  page.on("dialog", (dialog) => faults.push(dialog.message()) && dialog.dismiss());
  page.on("request", (request) => /^(file|blob):/.test(request.url()) || faults.push(request.url()));
  await page.goto(pathToFileURL(`${folder}/report.html`).href);
  await page.waitForFunction(() => document.querySelector("video").readyState >= 2);
  const summary = JSON.parse(fs.readFileSync(`${folder}/summary.json`));
  assert.equal(await page.textContent("h1"), `${summary.video}, person ${summary.person}`);

  // The slider moves the video, the 3D view and the figures, which are those of angles.csv.
  const picture = () => page.evaluate(() => document.getElementById("world").toDataURL());
  const first = await picture();
  await page.fill("#slider", String(Math.round(0.45 * (await page.getAttribute("#slider", "max")))));
  await page.waitForFunction(() => !document.querySelector("video").seeking);
  const frame = +(await page.textContent("#clock")).match(/frame (\d+)/)[1];
  const [head, ...rows] = fs.readFileSync(`${folder}/angles.csv`, "utf8").split("\r\n").map((row) => row.split(","));
  const cell = (name) => rows[frame][head.indexOf(name)];
  const shown = (await page.textContent("#left_elbow_flexion")).replaceAll("−", "-").match(/-?\d+/g);
  ["deg", "low_deg", "high_deg"].forEach((end, i) => assert(Math.abs(shown[i] - cell(`left_elbow_flexion_${end}`)) < 0.6));
  assert(Math.abs((await page.evaluate("video.currentTime + data.videoStart")) - cell("time_s")) < 0.01);
  const second = await picture();
  assert.notEqual(second, first);
  await page.screenshot({ path: `${folder}/report.png` });

  const box = await page.locator("#world").boundingBox();
  await page.mouse.move(box.x + 20, box.y + 20);
  await page.mouse.down();
  await page.mouse.move(box.x + 90, box.y + 40, { steps: 2 });
  await page.mouse.up();
  assert.notEqual(await picture(), second);

  const before = +(await page.inputValue("#slider"));
  await page.selectOption("#window", "5");
  await page.click("#play");
  await page.waitForFunction((before) => document.getElementById("slider").value > before + 3, before);
  await page.locator(".plot").first().click({ position: { x: 40, y: 40 } });
  await page.setViewportSize({ width: 390, height: 800 });
  assert(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
  assert.deepEqual(faults, []);
}

(async () => {
  await validate();
  const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
  try {
    await use(await browser.newPage({ offline: true, viewport: { width: 1440, height: 900 } }));
    console.log(`Chromium ${browser.version()}: the report plays, seeks and turns, offline`);
  } finally {
    await browser.close();
  }
})();

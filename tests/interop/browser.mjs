// What a user does on the page. `browser` starts all that it needs.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

const setting = JSON.parse(process.argv[2]);
const { chromium } = createRequire(`${setting.modules}/`)("playwright-core");
const browser = await chromium.launch({ executablePath: setting.chromium });
const WIDE = { width: 1160, height: 800 };
const page = await browser.newPage({ viewport: WIDE });
const errors = [];
page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
page.on("pageerror", (error) => errors.push(error.message));
page.on("dialog", (dialog) => errors.push(`a script ran: ${dialog.message()}`));

const button = (name) => page.getByRole("button", { name, exact: true });
const sees = (selector, text) => page.locator(selector).filter({ hasText: text }).first().waitFor();
const go = (name) => page.getByRole("navigation").getByRole("link", { name }).click();
const rows = page.locator("#runs tr[data-id]");

/** Each state must also fit a phone. */
async function reached(state) {
  for (const [name, viewport, colorScheme] of [[`${state}-narrow`, { width: 375, height: 700 }, "dark"], [state, WIDE, "light"]]) {
    await page.setViewportSize(viewport);
    await page.emulateMedia({ colorScheme });
    if (setting.screenshots) await page.screenshot({ path: `${setting.screenshots}/${name}.png`, fullPage: true });
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${name} scrolls sideways`);
  }
  console.log("ok  ", state);
}

async function download(link) {
  const [file] = await Promise.all([page.waitForEvent("download"), link.click()]);
  return [file.suggestedFilename(), readFileSync(await file.path(), "utf8")];
}

async function aScenarioAsksForItsParametersAndIsTriedOnce() {
  await page.goto(setting.page);
  await sees("#parameters-mistake", "tenant");
  await reached("parameter-missing");
  await page.getByLabel("tenant").fill("acme");
  await sees("#total", "10 instances, 20 calls");
  await button("Try once").click();
  await sees("#trial", "<img src=x onerror=alert(1)>");
  await reached("tried");
  await go("History");
  await sees("#runs", "No run has been saved yet");
  await reached("history-empty");
  await go("Live");
  await sees("#news", "No test is running");
  await reached("live-empty");
}

async function mistakesStandBesideTheirFields() {
  await go("New test");
  await page.getByLabel("Configured server").check();
  await button("List tools").click();
  await sees("#about-tool", "The server lists");
  await page.getByLabel("URL", { exact: true }).check();
  await sees("#preview", "Type the URL");
  await reached("form-empty");
  await page.getByLabel("URL of the server").fill(setting.target);
  await button("List tools").click();
  await page.locator("[name=tool]").selectOption("sleep");
  await page.getByLabel("Duration").fill("90");
  await sees("#duration-mistake", "`90` has no unit");
  await reached("mistake");
  await page.getByLabel("Duration").fill("10m");
  await page.getByLabel("Arguments").fill('{"ms":"long"}');
  await button("Start the test").click();
  await sees("#args-mistake", "long");
  await reached("refused");
}

async function aTestOnTwoAgentsIsWatchedAndCancelled() {
  await page.getByLabel("Arguments").fill('{"ms":"${int(10,400)}"}');
  await page.getByLabel("Starts a second").fill("20");
  await page.getByLabel("Agents").fill(setting.agents.join(", "));
  await sees("#command", `--rate 20 --duration 10m --ramp 1m --agent ${setting.agents[0]}`);
  await sees("#total", "10,800 calls");
  await page.getByLabel("Duration").fill("40s");
  await sees("#command", "--ramp 10s");
  await reached("form");
  await page.getByLabel("Duration").fill("1h");
  await page.getByLabel("Ramp up and down").uncheck();
  await page.getByLabel("Agents").press("Enter");
  await sees("#news h2", "Running: sleep");
  const succeeded = Number(await page.locator("[data-card=Succeeded]").textContent());
  await page.reload();
  await page.waitForFunction((before) => Number(document.querySelector("[data-card=Succeeded]")?.textContent) > before + 60, succeeded);
  assert.deepEqual([await page.locator("[data-agent]").count(), await page.locator("#news figure").count()], [2, 3]);
  await reached("live");
  process.kill(setting.agent_pid, "SIGKILL");
  await sees("#news .verdict", "Lost: 1 of 2 agents");
  await reached("agent-lost");
  await button("Cancel").press("Enter");
  await sees("#report h2", "Cancelled");
  await go("History");
  await sees("#runs .tag", "cancelled");
}

async function anotherRunsToItsEnd() {
  await go("New test");
  await page.getByLabel("URL", { exact: true }).check();
  await page.getByLabel("URL of the server").fill(setting.target);
  await page.getByLabel("Starts a second").fill("5");
  await page.getByLabel("Duration").fill("2s");
  await page.getByLabel("Ramp up and down").uncheck();
  await button("Start the test").click();
  await sees("#report .summary", "10 of 10 calls succeeded");
  await reached("report");
}

async function theyAreComparedExportedAndDeleted() {
  await go("History");
  for (const index of [0, 1]) await rows.nth(index).getByRole("checkbox").check();
  await reached("history");
  await button("Compare").click();
  await sees("#comparison", "cannot be compared");
  await sees("#comparison td", "p95");
  await reached("comparison");
  await go("History");
  const [name, json] = await download(rows.first().getByRole("link", { name: "JSON" }));
  assert.match(name, /^loadtest_.*\.json$/);
  assert.equal(JSON.parse(json).instances.succeeded, 10);
  assert.match((await download(rows.first().getByRole("link", { name: "HTML" })))[1], /10 of 10 calls succeeded/);
  await rows.first().getByRole("button", { name: "Delete" }).click();
  await reached("confirm");
  await page.keyboard.press("Escape");
  await page.reload();
  await rows.nth(1).getByRole("button", { name: "Delete" }).click();
  await button("Delete it").click();
  await page.waitForFunction(() => document.querySelectorAll("#runs tr[data-id]").length === 1);
  await sees("#runs .tag", "completed");
}

try {
  await aScenarioAsksForItsParametersAndIsTriedOnce();
  await mistakesStandBesideTheirFields();
  await aTestOnTwoAgentsIsWatchedAndCancelled();
  await anotherRunsToItsEnd();
  await theyAreComparedExportedAndDeleted();
  assert.deepEqual(errors, []);
  await page.route("**/runs?*", (route) => route.abort());
  await page.reload();
  await sees("#trouble", "does not answer");
  await reached("unreachable");
} catch (failure) {
  console.error(errors, await page.locator("main").innerText());
  throw failure;
} finally {
  await browser.close();
}

// Opens the built page in headless Chromium, whose path is in CHROMIUM.

import { chromium } from "playwright-core";

export const launch = () => chromium.launch({ executablePath: process.env.CHROMIUM });

export async function open(browser, viewport = { width: 1440, height: 900 }) {
  const context = await browser.newContext({ viewport, permissions: ["clipboard-read", "clipboard-write"] });
  const page = await context.newPage();
  await page.goto(new URL("target/index.html", import.meta.url).href);
  return page;
}

// tests/client/test_typescript.py starts a server and sets these variables.
import { playwright } from "@vitest/browser-playwright";
import { defineConfig } from "vitest/config";

const { SERVER_URL = "http://127.0.0.1:8000", SERVER_KEY = "", PAGE_PORT = "63315", CHROMIUM } = process.env;
const provide = { url: SERVER_URL, apiKey: SERVER_KEY };

export default defineConfig({
  test: {
    projects: [
      { test: { name: "node", provide, testTimeout: 60_000 } },
      {
        optimizeDeps: { include: ["@msgpack/msgpack"] },
        test: {
          name: "chromium",
          provide,
          testTimeout: 60_000,
          exclude: ["**/node_modules/**", "**/*.node.test.ts"],
          browser: {
            enabled: true,
            headless: true,
            screenshotFailures: false,
            api: { host: "127.0.0.1", port: Number(PAGE_PORT), strictPort: true },
            provider: playwright({ launchOptions: { executablePath: CHROMIUM } }),
            instances: [{ browser: "chromium" }],
          },
        },
      },
    ],
  },
});

declare module "vitest" {
  interface ProvidedContext {
    url: string;
    apiKey: string;
  }
}

import process from "node:process";
import { run } from "./imported.mjs";

console.log(JSON.stringify(await run(process.argv[2])));

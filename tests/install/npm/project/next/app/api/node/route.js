import worker from "../../../../worker.mjs";

export const GET = worker.fetch;

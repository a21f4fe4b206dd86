// How build.mjs writes wasm as ASCII. Bytes are ranked by how often they occur: a rank below PAIRED is one symbol,
// and any other is two. Base64 hides repeats from gzip, and made the package 15 KB larger on the wire.

/** The code of the first symbol, `#`. The last is `~`. */
export const FIRST = 35;
export const SYMBOLS = 92;
export const PAIRED = 90;

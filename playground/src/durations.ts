const UNITS: [name: string, milliseconds: number][] = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["min", 60_000],
  ["s", 1000],
];

/** The unit in which a reader would give this many milliseconds. */
export function unitFor(milliseconds: number): [name: string, milliseconds: number] {
  return UNITS.find(([, each]) => milliseconds >= each * (each > 1000 ? 3 : 1)) ?? ["ms", 1];
}

/** Milliseconds for a reader, to four digits. */
export function duration(milliseconds: number): string {
  const [name, length] = unitFor(milliseconds);
  return `${Number((milliseconds / length).toPrecision(4))} ${name}`;
}

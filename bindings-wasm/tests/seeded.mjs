// Seeded choices for the sweeps, and the seeds to run.

/** `RITENTA_SEEDS=0..10000` runs other seeds than the first `count`. */
export function seeds(count) {
  const [first, end] = process.env.RITENTA_SEEDS?.split("..").map(Number) ?? [0, count];
  return Array.from({ length: end - first }, (_, index) => first + index);
}

export class Dice {
  constructor(seed) {
    this.state = Math.imul(seed + 1, 0x9e3779b9);
  }

  /** From 0 up to 1. */
  next() {
    this.state = (this.state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(this.state ^ (this.state >>> 15), this.state | 1);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61);
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
  }

  chance(share) {
    return this.next() < share;
  }

  between(least, most) {
    return least + Math.floor(this.next() * (most - least + 1));
  }

  pick(choices) {
    return choices[this.between(0, choices.length - 1)];
  }
}

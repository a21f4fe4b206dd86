// What `ritenta/ai-sdk` needs of `retryStream`. It is a bundle of its own, so it reaches the main one by these keys.

/** An option that is asked, as `until` would be, about the closing item of a stream that had no content. */
export const UNTIL_EMPTY: unique symbol = Symbol.for("ritenta.untilEmpty");

/** A method that throws if these options are bad. */
export const CHECK_OPTIONS: unique symbol = Symbol.for("ritenta.checkOptions");

/** A method that gives the error which stands for a slip in a model's whole answer. */
export const SLIP_IN: unique symbol = Symbol.for("ritenta.slipIn");

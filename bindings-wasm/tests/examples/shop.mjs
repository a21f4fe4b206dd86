// What the recipes of the receiving side use without declaring it.
export const SHOP_AMBIENT = `
  declare const provider: {
    charge(cents: number, key: string): Promise<{ id: number }>;
    find(key: string): Promise<{ id: number } | undefined>;
  };
  declare function sessionOf(request: Request): { userId?: string; guestId?: string };
  declare function currentUserId(): Promise<string>;
  declare function redirect(url: string): never;`;

/** A payment service that gives the same payment for the same key. `fails` is "before" or "after" the charge. */
export class Provider {
  payments = new Map();
  calls = 0;
  fails;

  async charge(cents, key) {
    this.calls++;
    if (this.fails !== "before" && !this.payments.has(key))
      this.payments.set(key, { id: this.payments.size + 1, cents });
    if (this.fails) throw new Error("the provider timed out");
    return this.payments.get(key);
  }

  async find(key) {
    return this.payments.get(key);
  }
}

// What the recipes of the receiving side use without declaring it.
export const SHOP_AMBIENT = `
  declare const helpDesk: { open(question: string): Promise<{ id: number }> };
  declare function currentUserId(): Promise<string>;
  declare function redirect(url: string): never;`;

/** Makes `console.log` show a class by its name and public state, not by its minified name and its bytes. */
export function showAs<T>(type: { prototype: T }, name: string, state: (object: T) => object): void {
  Object.defineProperty(type, "name", { value: name });
  Object.defineProperty(type.prototype, Symbol.for("nodejs.util.inspect.custom"), {
    value(this: T): string {
      return `${name} ${JSON.stringify(state(this))}`;
    },
  });
}

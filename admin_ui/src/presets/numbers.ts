/** JSON in which no number changes. JavaScript's own would round 1234567890123456789, and write 1.0 as 1. */

const { rawJSON } = JSON as unknown as { rawJSON: (text: string) => unknown };

export class ExactNumber {
  constructor(private text: string) {}

  toString() {
    return this.text;
  }

  toJSON() {
    return rawJSON(this.text);
  }
}

export function parseExactly<T = unknown>(text: string): T {
  return JSON.parse(
    text,
    (_key, value, { source }: { source?: string } = {}) =>
      typeof value === "number" && source && source !== String(value) ? new ExactNumber(source) : value,
  );
}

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

const isLong = (value: number) => Number.isInteger(value) && !Number.isSafeInteger(value);

function parse<T>(text: string, keeps: (value: number) => boolean): T {
  return JSON.parse(text, (_key, value, { source }: { source?: string } = {}) => {
    if (typeof value !== "number") return value;
    if (!source && isLong(value)) throw new Error("This browser would round a long number. Use a newer one.");
    return source && source !== String(value) && keeps(value) ? new ExactNumber(source) : value;
  });
}

/** For data that is written back to a file: every number keeps its spelling. */
export const parseExactly = <T = unknown>(text: string) => parse<T>(text, () => true);

/** For data that is shown and calculated with: only a long whole number, such as an id, stays as its text. */
export const parseAnswer = <T>(text: string) => parse<T>(text, isLong);

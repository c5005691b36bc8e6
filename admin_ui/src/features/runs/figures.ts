import { count, duration, joined, secondsBetween } from "../../lib/format.ts";
import type { Amount, Summary, Usage } from "./types.ts";

/** Of one generation. */
export function amountOf(usage: Usage): Amount {
  const tokens = usage.input_tokens + usage.output_tokens;
  return {
    tokens,
    cost: usage.cost ?? 0,
    estimated_tokens: usage.estimated ? tokens : 0,
    unpriced_tokens: usage.cost === null ? tokens : 0,
  };
}

const about = (amount: Amount) => amount.estimated_tokens ? "about " : "";

export const tokensOf = (amount: Amount) => about(amount) + amount.tokens.toLocaleString("en");

const NO_PRICE = "no price";

/** Prices are in the operator's currency, which the server doesn't know. */
export function costOf(amount: Amount): string {
  if (amount.unpriced_tokens >= amount.tokens) return NO_PRICE;
  const digits = amount.cost < 1 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 2 };
  const rest = amount.unpriced_tokens ? ", and some with no price" : "";
  return about(amount) + amount.cost.toLocaleString("en", digits) + rest;
}

/** The cost where no heading says what it is. */
export function costNamed(amount: Amount): string {
  const text = costOf(amount);
  return text === NO_PRICE ? text : `cost ${text}`;
}

export function tokensInAndOut(usage: Usage): string {
  const [input, output, cached] = [usage.input_tokens, usage.output_tokens, usage.cached_tokens]
    .map((number) => number.toLocaleString("en"));
  return `${about(amountOf(usage))}${input} in${
    usage.cached_tokens ? ` (${cached} cached)` : ""
  }, ${output} out`;
}

export function used(amount: Amount): string {
  return amount.tokens ? joined(about(amount) + count(amount.tokens, "token"), costNamed(amount)) : "";
}

export function spent({ run: { created_at, ended_at }, amount }: Summary): string {
  return joined(used(amount), ended_at && duration(secondsBetween(created_at, ended_at)));
}

import { count } from "../format.ts";
import type { Run, Usage } from "./shapes.ts";

export function duration(seconds: number): string {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  return seconds < 10 ? `${seconds.toFixed(1)} s` : clock(seconds);
}

/** In whole units, for a timer. */
export function clock(seconds: number): string {
  const whole = Math.floor(Math.max(seconds, 0)), minutes = Math.floor(whole / 60);
  if (minutes >= 60) return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
  return minutes ? `${minutes} min ${whole % 60} s` : `${whole} s`;
}

export function secondsBetween(from: string, to: string): number {
  return (Date.parse(to) - Date.parse(from)) / 1000;
}

/** Prices are in the operator's currency, which the server doesn't know. */
export function cost(amount: number): string {
  return amount.toLocaleString(
    "en",
    amount < 1 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 2 },
  );
}

export function tokens({ input_tokens, output_tokens, cached_tokens, estimated }: Usage): string {
  const cached = cached_tokens ? ` (${cached_tokens.toLocaleString("en")} cached)` : "";
  const counts = `${input_tokens.toLocaleString("en")} in${cached}, ${
    output_tokens.toLocaleString("en")
  } out`;
  return estimated ? `${counts} (estimated)` : counts;
}

export function joined(...parts: (string | false | null | undefined)[]): string {
  return parts.filter(Boolean).join(" · ");
}

export function spent({ usage, created_at, ended_at }: Run): string {
  const total = usage.input_tokens + usage.output_tokens;
  return joined(
    total > 0 && `${usage.estimated ? "about " : ""}${count(total, "token")}`,
    usage.cost !== null && `cost ${cost(usage.cost)}`,
    ended_at && duration(secondsBetween(created_at, ended_at)),
  );
}

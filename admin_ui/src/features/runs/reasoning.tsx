import "./reasoning.css";

export function Reasoning({ text }: { text: string }) {
  return text
    ? (
      <details class="reasoning muted">
        <summary>Reasoning</summary>
        <p>{text}</p>
      </details>
    )
    : null;
}

/** Markdown becomes elements, never an HTML string. An image is only a link, so nothing is fetched. */

import { type ComponentChild, h } from "preact";
import { useMemo } from "preact/hooks";
import { Copyable } from "../../components/copyable.tsx";
import MarkdownIt from "markdown-it";
import "./markdown.css";

const parser = new MarkdownIt({ html: false, linkify: true, breaks: true });
parser.linkify.set({ fuzzyLink: false, fuzzyEmail: false });

type Token = ReturnType<typeof parser.parse>[number];

function link(address: unknown, children: ComponentChild): ComponentChild {
  return typeof address === "string" && /^(https?:\/\/|mailto:)/i.test(address)
    ? <a href={address} title={address} target="_blank" rel="noopener noreferrer">{children}</a>
    : children;
}

function leaf(token: Token): ComponentChild {
  switch (token.type) {
    case "inline":
      return elements((token.children ?? []).values());
    case "fence":
    case "code_block":
      return <Copyable text={token.content.replace(/\n$/, "")} label="the code" />;
    case "code_inline":
      return <code>{token.content}</code>;
    case "image":
      return link(token.attrGet("src"), `Image: ${token.content || token.attrGet("src")}`);
    case "softbreak":
    case "hardbreak":
      return <br />;
    case "hr":
      return <hr />;
    default:
      return token.content;
  }
}

function branch(token: Token, children: ComponentChild): ComponentChild {
  if (token.hidden) return children;
  if (token.tag === "a") return link(token.attrGet("href"), children);
  if (token.tag === "table") {
    return (
      <div class="markdown-table" tabIndex={0}>
        <table>{children}</table>
      </div>
    );
  }
  return h(token.tag, { start: token.attrGet("start"), style: token.attrGet("style") }, children);
}

/** Takes tokens up to the one that closes the present element. */
function elements(tokens: Iterator<Token>): ComponentChild[] {
  const found: ComponentChild[] = [];
  for (let next = tokens.next(); !next.done && next.value.nesting >= 0; next = tokens.next()) {
    found.push(next.value.nesting ? branch(next.value, elements(tokens)) : leaf(next.value));
  }
  return found;
}

export function Markdown({ text }: { text: string }) {
  return useMemo(() => <div class="markdown">{elements(parser.parse(text, {}).values())}</div>, [text]);
}

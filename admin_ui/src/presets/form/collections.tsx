/** Lists and maps. Plain values are rows, and mappings are cards that open one at a time. */

import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { ArrowDown, ArrowUp, ChevronRight, Plus, X } from "lucide-preact";
import { Badge } from "../../components/badge.tsx";
import { Button, IconButton } from "../../components/button.tsx";
import { Icon } from "../../components/icon.tsx";
import { Prose } from "../../components/prose.tsx";
import { ProblemBadges } from "../problems.tsx";
import type { Path } from "../shapes.ts";
import { type FieldProps, Problems, useForm, useProblems } from "./context.tsx";
import { AnyField, Fields, labelOf } from "./fields.tsx";
import { AddNamed, NameField } from "./inputs.tsx";
import { useItemKeys } from "./keys.ts";
import { KindPicker } from "./kinds.tsx";
import {
  asMapping,
  blank,
  isTagged,
  type Mapping,
  memberFor,
  resolve,
  type Schema,
  spelledOut,
} from "./schema.ts";

/** The keys that tell one entry from the next, best first. */
const TELLING = ["name", "function", "spec", "command", "url", "root", "model"];

/** A tool's rarer keys. They come last, and stay folded while none of them is set. */
const RARE = ["include", "exclude", "prefix", "repeatable", "alwaysLoaded", "fixed", "examples", "overrides"];

const singular = (label: string) => label.toLowerCase().replace(/s$/, "");

function tellingOf(entry: Mapping): string | undefined {
  return TELLING.map((key) => entry[key]).find((each) => each && typeof each === "string") as string;
}

function nameOf(item: unknown): string | undefined {
  const entry = asMapping(item), name = entry.use ?? tellingOf(entry) ?? entry.type ?? item;
  return typeof name === "string" ? name : undefined;
}

export function ListField({ schema, path, value, label }: FieldProps) {
  const { root, draft } = useForm();
  const items = (value ?? []) as unknown[], each = resolve(root, schema.items!), noun = singular(label);
  // A tool that is only a name needs nothing filled in, so its card stays shut.
  const isWhole = (value: unknown) => noun === "tool" && typeof value === "string";
  const [keys, nextKey] = useItemKeys(items, nameOf, draft.generation);
  const [open, setOpen] = useState<number>(), [picking, setPicking] = useState(false);
  const add = (
    value: unknown,
  ) => (draft.edit({ op: "insert", path, value }),
    setOpen(isWhole(value) ? undefined : nextKey),
    setPicking(false));
  const move = (index: number, to: number) => draft.edit({ op: "move", path: [...path, index], value: to });
  return (
    <>
      <Problems path={path} but={[...items.keys()]} />
      <Entries schema={each} count={items.length}>
        {items.map((item, index) => (
          <Entry
            key={keys[index]}
            schema={each}
            path={[...path, index]}
            value={item}
            label={`${noun} ${index + 1}`}
            // `include: []` would leave no tool at all, and look like no setting.
            removes={items.length === 1 && path.length > 1 ? path : undefined}
            open={keys[index] === open}
            onOpen={(on) => setOpen(on ? keys[index] : undefined)}
          >
            {keys[index] === open && items.length > 1 && (
              <>
                <IconButton
                  small
                  icon={ArrowUp}
                  label="Move up"
                  disabled={index === 0}
                  onClick={() => move(index, index - 1)}
                />
                <IconButton
                  small
                  icon={ArrowDown}
                  label="Move down"
                  disabled={index === items.length - 1}
                  onClick={() => move(index, index + 1)}
                />
              </>
            )}
          </Entry>
        ))}
      </Entries>
      <div>
        <Button small icon={Plus} onClick={() => isTagged(each) ? setPicking(true) : add(blank(each))}>
          Add {noun}
        </Button>
      </div>
      {picking && (
        <KindPicker
          noun={noun}
          schema={each}
          present={items}
          onPick={add}
          onClose={() => setPicking(false)}
        />
      )}
    </>
  );
}

export function MapField({ schema, path, value, label }: FieldProps) {
  const { root, draft } = useForm();
  const entries = asMapping(value), each = resolve(root, asMapping(schema.additionalProperties));
  const names = Object.keys(entries).filter((name) => path.length || !name.startsWith("x-"));
  const [keys] = useItemKeys(names, String, draft.generation);
  // A card that is being renamed is open under both names.
  const [open, setOpen] = useState<string[]>([]), [picking, setPicking] = useState<string>();
  const add = (
    name: string,
    value: unknown,
  ) => (draft.edit({ op: "set", path: [...path, name], value }), setOpen([name]), setPicking(undefined));
  return (
    <>
      <Problems path={path} but={names} />
      <Entries schema={each} count={names.length}>
        {names.map((name, index) => (
          <Entry
            key={keys[index]}
            schema={each}
            path={[...path, name]}
            value={entries[name]}
            label={name}
            open={open.includes(name)}
            onOpen={(on) => setOpen(on ? [name] : [])}
            naming={
              <NameField
                path={[...path, name]}
                taken={Object.keys(entries)}
                onRenamed={(to) => setOpen([name, to])}
              />
            }
          />
        ))}
      </Entries>
      <AddNamed
        noun={singular(label)}
        taken={names}
        onAdd={(name) => isTagged(each) ? setPicking(name) : add(name, blank(each) ?? "")}
      />
      {picking && (
        <KindPicker
          noun="tool"
          schema={each}
          present={[]}
          onPick={(value) => add(picking, value)}
          onClose={() => setPicking(undefined)}
        />
      )}
    </>
  );
}

function Entries(
  { schema, count, children }: { schema: Schema; count: number; children: ComponentChildren },
) {
  return count ? <ul class={schema.properties ? "card items" : "entries"}>{children}</ul> : null;
}

interface EntryProps extends FieldProps {
  open: boolean;
  onOpen: (open: boolean) => void;
  /** The field for its key, if it is in a map. */
  naming?: ComponentChildren;
  /** What goes with it. Default: itself. */
  removes?: Path;
  children?: ComponentChildren;
}

function Remove({ path, name, then }: { path: Path; name: string; then: () => void }) {
  const { draft } = useForm();
  return (
    <IconButton
      small
      icon={X}
      label={`Remove ${name}`}
      data-aimed
      onClick={() => (draft.edit({ op: "delete", path }), then())}
    />
  );
}

function Entry(props: EntryProps) {
  if (props.schema.properties) return <Card {...props} />;
  const { schema, path, value, label, onOpen, naming, removes = path } = props;
  return (
    <li>
      {naming}
      <AnyField schema={schema} path={path} value={value} label={label} entry />
      <Remove path={removes} name={label} then={() => onOpen(false)} />
    </li>
  );
}

function Card({ schema, path, value, label, open, onOpen, naming, children }: EntryProps) {
  const { root, draft, vocabulary } = useForm();
  const problems = useProblems(path), tagged = isTagged(schema);
  const entry = tagged ? spelledOut(schema, value) : asMapping(value);
  const member = tagged ? memberFor(root, schema, entry) : schema;
  const tags = tagged ? Object.keys(schema.properties!) : [];
  const kind = [...tags, "provider"].map((tag) => entry[tag]).find(Boolean) as string | undefined;
  const handler = path[0] === "handlers" &&
    vocabulary.handlers.find(({ name }) => name === draft.checked!.handlers[path[1] as number]);
  const telling = tellingOf(entry);

  const title = naming ? label : handler ? handler.title : String(entry.use ?? telling ?? kind ?? label);
  const about = (!handler && title !== telling && telling) || entry.description ||
    (tagged ? member?.description : Object.keys(entry).map(labelOf).join(", "));
  return (
    <li aria-label={title}>
      <div class="item-head">
        <button type="button" class="item-toggle" aria-expanded={open} onClick={() => onOpen(!open)}>
          <Icon of={ChevronRight} />
          <span class="item-name">
            <strong>{title}</strong>
            {about && (
              <span class={open ? "hint" : "hint truncate"}>
                <Prose text={String(about)} />
              </span>
            )}
          </span>
          {kind && !handler && kind !== title && <Badge>{String(kind)}</Badge>}
          {!open && <ProblemBadges problems={problems} />}
        </button>
        {children}
        <Remove path={path} name={title} then={() => onOpen(false)} />
      </div>
      {open && (
        <div class="item-body stack">
          {naming && (
            <label class="field">
              <span class="group-label">Listed as</span>
              {naming}
            </label>
          )}
          {member
            ? <Settings schema={member} path={path} entry={entry} tags={tags} />
            : <Problems path={path} />}
        </div>
      )}
    </li>
  );
}

function Settings(
  { schema, path, entry, tags }: { schema: Schema; path: Path; entry: Mapping; tags: string[] },
) {
  const { root, admin } = useForm();
  // A kind's own keys come before those that every tool takes.
  const rank = (key: string) =>
    schema.required?.includes(key) ? 0 : key === "editors" || root.$defs?.Policy?.properties?.[key] ? 2 : 1;
  const keys = Object.keys(schema.properties!).filter((key) => !tags.includes(key));
  const usual = keys.filter((key) => !RARE.includes(key)).sort((a, b) => rank(a) - rank(b));
  const rare = RARE.filter((key) => keys.includes(key));
  const [unfolded, setUnfolded] = useState(false);
  if (!unfolded && rare.some((key) => key in entry)) setUnfolded(true);
  return (
    <>
      <Problems path={path} but={keys} />
      {keys.length
        ? <Fields schema={schema} path={path} value={entry} keys={unfolded ? [...usual, ...rare] : usual} />
        : <p class="hint">It has no settings.</p>}
      {admin && rare.length > 0 && !unfolded && (
        <p class="hint">
          <button type="button" class="link" onClick={() => setUnfolded(true)}>More settings</button>:{" "}
          {rare.map(labelOf).join(", ").toLowerCase()}
        </p>
      )}
    </>
  );
}

/** Lists and maps. Of their cards, one is open at a time. */

import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { ArrowDown, ArrowUp, Plus } from "lucide-preact";
import { Button, IconButton } from "../../components/button.tsx";
import { type FieldProps, Problems, useForm } from "./context.tsx";
import { Entry, namingValue } from "./entry.tsx";
import { useItemKeys } from "./item_keys.ts";
import { KindPicker } from "./kinds.tsx";
import { AddNamed, NameField } from "./names.tsx";
import { asMapping, blank, isTagged, resolve, type Schema } from "./schema.ts";

const singular = (label: string) => label.toLowerCase().replace(/s$/, "");

function nameOf(item: unknown): string | undefined {
  const entry = asMapping(item), name = entry.use ?? namingValue(entry) ?? entry.type ?? item;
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

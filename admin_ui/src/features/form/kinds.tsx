/** The dialog behind "Add handler" and "Add tool". */

import { Badge } from "../../components/badge.tsx";
import { Dialog } from "../../components/dialog.tsx";
import { Prose } from "../../components/prose.tsx";
import { useForm } from "./context.tsx";
import { asMapping, resolve, type Schema, spelledOut } from "./schema.ts";

interface Kind {
  title: string;
  purpose: string;
  value: unknown;
  shared?: boolean;
  /** Why it can't be added. */
  unavailable?: string;
}

interface Props {
  noun: string;
  schema: Schema;
  present: unknown[];
  onPick: (value: unknown) => void;
  onClose: () => void;
}

const ADDED = "Already in this preset.";

function useKinds({ noun, schema, present }: Props): Kind[] {
  const { formSchema: { handlers, tools, schemas }, draft, root, admin } = useForm();
  if (noun === "handler") {
    const added = handlers.filter(({ name }) => draft.checked!.handlers.includes(name));
    const controlling = present.map(asMapping).find((item) => item.controlsLoop === true);
    const conflicting = added.find((handler) => handler.decides_repetition)?.title ??
      (controlling && String(controlling.class ?? "Python"));
    const conflict = conflicting &&
      `Can’t be combined with ${conflicting}: each decides whether a round repeats.`;
    const offered = handlers.filter(({ admin_only }) => admin_only ? admin : draft.id !== "_policy");
    return offered.map((handler) => ({
      ...handler,
      value: handler.may_repeat ? { type: handler.name } : handler.name,
      unavailable: added.includes(handler) && !handler.may_repeat
        ? ADDED
        : handler.decides_repetition
        ? conflict
        : undefined,
    }));
  }
  if (noun === "tool") {
    return tools.filter((tool) => !tool.shared || draft.id !== "_tools").map(
      ({ name, key, purpose, shared, definition }) => {
        const bare = key === "use" && schemas.preset.$defs![definition].required!.length === 1;
        const added = bare && present.some((item) => spelledOut(schema, item).use === name);
        return {
          title: name,
          purpose,
          shared,
          value: bare ? name : { [key]: name },
          unavailable: added ? ADDED : undefined,
        };
      },
    );
  }
  return schema.allOf!.filter((each) => each.then?.$ref).map((each) => {
    const [tag] = each.if!.required!,
      member = resolve(root, each.then!),
      name = each.if!.properties![tag].const;
    return { title: String(name), purpose: member.description ?? "", value: { [tag]: name } };
  });
}

export function KindPicker(props: Props) {
  return (
    <Dialog title={`Add ${props.noun}`} onClose={props.onClose}>
      <div class="choices">
        {useKinds(props).map(({ title, purpose, value, shared, unavailable }) => (
          <button
            key={title}
            type="button"
            class="choice"
            aria-disabled={!!unavailable}
            onClick={() => unavailable || props.onPick(value)}
          >
            <span class="item-name">
              <strong>{title}</strong>
              <span class="hint">
                <Prose text={purpose} />
              </span>
              {unavailable && <span class="objection">{unavailable}</span>}
            </span>
            {shared && <Badge>Shared</Badge>}
          </button>
        ))}
      </div>
    </Dialog>
  );
}

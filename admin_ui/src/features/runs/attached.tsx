import { Paperclip } from "lucide-preact";
import { Icon } from "../../components/icon.tsx";
import type { Attachment } from "./types.ts";
import "./attached.css";

/** The files that came with a message. */
export function Attached({ files = [] }: { files?: Attachment[] }) {
  return (
    <>
      {files.map((file, index) => (
        <span key={index} class="attached">
          <Icon of={Paperclip} size={13} />
          {file.name || file.media_type} ({Math.ceil(file.size / 1000).toLocaleString("en")} kB)
        </span>
      ))}
    </>
  );
}

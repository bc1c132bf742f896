// The texts that are stored beside positions, in the broker's commits and the server's checkpoints.
import { z } from 'zod';
import { BridgeError } from '../core/errors.ts';

const VERSION = 1;

export interface NoteFormat<Note> {
  format(note: Note): string;
  /** Undefined for text that another program left. */
  parse(text: string | undefined): Note | undefined;
}

function noteFormat<Note extends object>(schema: z.ZodType<Note>): NoteFormat<Note> {
  return {
    format: (note) => JSON.stringify({ dhBridge: VERSION, ...note }),
    parse(text: string | undefined): Note | undefined {
      if (!text?.startsWith('{"dhBridge":')) return undefined;
      const written: { dhBridge: unknown } = JSON.parse(text);
      if (written.dhBridge === VERSION) return schema.parse(written);
      const message = `the stored position has format version ${written.dhBridge}; upgrade deephaven-bridge`;
      throw new BridgeError('NOTE_VERSION', message, { retry: false });
    },
  };
}

const logNoteSchema = z.object({
  /** The life of the table for which the position beside this note holds. */
  incarnation: z.string(),
  /** The log's identity, which changes when its topic is created again. */
  identity: z.string(),
  /** When the pipeline first started, in epoch milliseconds. */
  born: z.number(),
  /** Where the pipeline first started, and so where a full restore begins. */
  origin: z.number(),
  /** How far any life of the table has come. A restore is over once it gets here. */
  reached: z.number(),
  /** The offset of the table's last row, when that row came from a log that has since been cut or replaced. */
  staleOffset: z.number().optional(),
  /** Why this life of the table lacks messages. */
  hole: z.string().optional(),
  /** Why the log itself lacks messages, which every later life of the table then does too. */
  loss: z.string().optional(),
  /** The variable that the owner writes through. */
  alias: z.string().optional(),
});
export type LogNote = z.output<typeof logNoteSchema>;
export const logNote: NoteFormat<LogNote> = noteFormat(logNoteSchema);

const journalNoteSchema = z.object({
  /** The journal is wholly in this life of the table. */
  restored: z.boolean(),
  /** The write that a restore was about to make: its last entry, and the table's size after it. */
  next: z.object({ sequence: z.number(), size: z.number() }).optional(),
});
export type JournalNote = z.output<typeof journalNoteSchema>;
export const journalNote: NoteFormat<JournalNote> = noteFormat(journalNoteSchema);

const writerNoteSchema = z.object({
  alias: z.string().optional(),
  /** The journal that holds all of the table's rows. */
  journal: z.string().optional(),
});
export type WriterNote = z.output<typeof writerNoteSchema>;
export const writerNote: NoteFormat<WriterNote> = noteFormat(writerNoteSchema);

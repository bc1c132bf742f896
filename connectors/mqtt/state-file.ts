import { BridgeError, readJsonFile, systemHost, writeJsonFile, type z } from '../../src/plugin.ts';

/** Undefined if the file is missing. */
export async function readStateFile<Stored>(
  file: string,
  schema: z.ZodType<Stored>,
): Promise<Stored | undefined> {
  const { data, error } = schema.optional().safeParse(await readJsonFile(systemHost, file));
  if (!error) return data;
  const message = `${file} is damaged or from a newer version. Delete it to go on without what it recorded.`;
  throw new BridgeError('MQTT_SESSION_FILE', message, { retry: false, cause: error });
}

export function writeStateFile(file: string, value: unknown): Promise<void> {
  return writeJsonFile(systemHost, file, value);
}

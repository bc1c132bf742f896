import { BridgeError } from '../../core/errors.ts';

export const FORMAT_VERSION: number = 1;

export function checkFormat(version: number, path: string): void {
  if (version === FORMAT_VERSION) return;
  const message = `${path} has journal format ${version}, and this bridge reads format ${FORMAT_VERSION}; run the version that wrote it`;
  throw new BridgeError('JOURNAL_FORMAT', message, { retry: false });
}

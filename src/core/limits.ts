/** Past one of these, a message becomes a dead letter. */
export interface Limits {
  readonly messageBytes: number;
  readonly decompressedBytes: number;
  readonly nesting: number;
  readonly rowsPerMessage: number;
  readonly numberLength: number;
}

export const DEFAULT_LIMITS: Limits = {
  messageBytes: 16 * 2 ** 20,
  decompressedBytes: 64 * 2 ** 20,
  nesting: 128,
  rowsPerMessage: 100_000,
  numberLength: 1000,
};

/** Two's-complement bytes, most significant first. No bytes are zero. */
export function bigIntOf(bytes: Buffer, start: number = 0, end: number = bytes.length): bigint {
  return BigInt.asIntN(8 * (end - start), BigInt(`0x0${bytes.toString('hex', start, end)}`));
}

/** Spells `unscaled * 10^-scale` with `scale` digits after the point. `scale` is not negative. */
export function withPoint(unscaled: bigint, scale: number): string {
  if (scale === 0) return String(unscaled);
  const digits = String(unscaled < 0n ? -unscaled : unscaled).padStart(scale + 1, '0');
  return `${unscaled < 0n ? '-' : ''}${digits.slice(0, -scale)}.${digits.slice(-scale)}`;
}

/** Java's keywords and literals, and the names that Deephaven's query language keeps for itself. */
const RESERVED: ReadonlySet<string> = new Set(
  `_ abstract assert boolean break byte case catch char class const continue default do double else enum
  extends false final finally float for goto if implements import instanceof int interface long native new
  null package private protected public return short static strictfp super switch synchronized this throw
  throws transient true try void volatile while i ii k in not`.split(/\s+/),
);

/** Why Deephaven would rewrite this name of a column or table, as a phrase that follows the name. */
export function nameProblem(name: string): string | undefined {
  if (name === '') return 'is empty';
  if (/[^\w$]/.test(name)) return 'may hold only ASCII letters, digits, _ and $';
  if (/^\d/.test(name)) return 'starts with a digit';
  return RESERVED.has(name) ? 'is a reserved word in Deephaven' : undefined;
}

/** The name itself if it is legal, or else a legal one that resembles it. */
export function legalName(name: string): string {
  if (!nameProblem(name)) return name;
  const unaccented = name.normalize('NFKD').replace(/\p{Mark}/gu, '');
  const joined = (unaccented.match(/[\w$]+/g) ?? ['column']).join('_');
  if (/^\d/.test(joined)) return `_${joined}`;
  return RESERVED.has(joined) ? `${joined}_` : joined;
}

/** The name, or else the name with a number, that is not yet taken. Afterwards it is. */
export function takeName(base: string, taken: Set<string>): string {
  let name = base;
  for (let number = 2; taken.has(name); number++) name = `${base}_${number}`;
  taken.add(name);
  return name;
}

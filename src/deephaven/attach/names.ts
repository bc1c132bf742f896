// The variables that the bridge keeps beside a table. Each ends in a random id, so none is ever used twice.
import { randomBytes } from 'node:crypto';

export function newId(): string {
  return randomBytes(6).toString('hex');
}

export function newVariable(role: 'anchor' | 'alias' | 'offsets', table: string): string {
  return `_bridge_${role}_${table}_${newId()}`;
}

export function isAliasOf(table: string, variable: string): boolean {
  const prefix = `_bridge_alias_${table}_`;
  return variable.startsWith(prefix) && /^[0-9a-f]{12}$/.test(variable.slice(prefix.length));
}

import fc from 'fast-check';
import { expect, test } from 'vitest';
import { legalName, nameProblem, takeName } from '../../../src/table/names.ts';

test.each([
  ['PM2.5', 'PM2_5', /ASCII letters/],
  ['température °C', 'temperature_C', /ASCII letters/],
  ['温度', 'column', /ASCII letters/],
  ['2nd', '_2nd', /digit/],
  ['class', 'class_', /reserved/],
  ['ii', 'ii_', /reserved/],
  ['', 'column', /empty/],
])('%j becomes %s', (name, legal, problem) => {
  expect(nameProblem(name)).toMatch(problem);
  expect(legalName(name)).toBe(legal);
});

test('every suggestion is legal, and a legal name stays', () => {
  const isLegalAndStable = (name: string) =>
    !nameProblem(legalName(name)) && legalName(legalName(name)) === legalName(name);
  fc.assert(fc.property(fc.oneof(fc.string(), fc.string({ unit: 'binary' })), isLegalAndStable), { seed: 1 });
  expect(legalName('Price_$1')).toBe('Price_$1');
});

test('names that collide are numbered', () => {
  const taken = new Set<string>();
  expect(['a', 'a', 'a'].map((name) => takeName(name, taken))).toEqual(['a', 'a_2', 'a_3']);
});

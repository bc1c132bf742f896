import { expect, test } from 'vitest';
import { maskFragments } from '../../../src/core/mask-fragments.ts';

test.each([
  ['p@ss-w0rd!', 'refused "p@ss-w0rd!" at once', 'refused "***" at once'],
  ['p@ss-w0rd!', 'bad url p%40ss-w0rd%21', 'bad url ***'],
  ['hunter-two', "name 'hunter' is not defined", "name '***' is not defined"],
  ['hunter-two', 'key_HUNTER-twofold failed', 'key_*** failed'],
  ['one\n  two', "got 'one\\n two'", "got '***'"],
  ['pä$$', "got b'p\\xc3\\xa4$$'", "got b'***'"],
  ['#$%&!', 'got #$%&! here', 'got *** here'],
  ['42', 'port x42 is shut', 'port *** is shut'],
  ['', 'nothing to hide', 'nothing to hide'],
])('%j is masked in %j', (value, text, masked) => {
  expect(maskFragments(text, [value])).toBe(masked);
});

test('no cut of a value leaves a part of it', () => {
  const value = 'Zq7/xq+zx 9qz=';
  for (let start = 0; start < value.length; start++) {
    for (let end = start + 1; end <= value.length; end++) {
      expect(maskFragments(`near "${value.slice(start, end)}"`, [value])).not.toMatch(/[qxz\d]/i);
    }
  }
});

import { closest, distance } from 'fastest-levenshtein';

/** The end of an error message: `; did you mean X?`, or nothing when no candidate is near. */
export function didYouMean(word: string, candidates: readonly string[]): string {
  if (candidates.length === 0) return '';
  const simplified = candidates.map(simplify);
  const nearest = closest(simplify(word), simplified);
  const isNear = distance(simplify(word), nearest) <= Math.max(1, Math.floor(word.length / 3));
  return isNear ? `; did you mean ${candidates[simplified.indexOf(nearest)]}?` : '';
}

function simplify(word: string): string {
  return word.toLowerCase().replaceAll(/[-_ ]/g, '');
}

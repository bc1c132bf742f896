const ENDING_DIGITS = 5;
const ZERO = 0x30;

interface Group {
  readonly file: number;
  /** Sorted. */
  readonly endings: number[];
}

/**
 * Tells exactly which files hold a position. Positions mostly differ in their last digits, so those are
 * kept as small numbers under the stem that they share: about 10 bytes for each.
 */
export class PositionIndex {
  private readonly stems: Map<string, Group[]> = new Map();

  /** False, and no change, if the file has the position already. */
  add(position: string, file: number): boolean {
    const [stem, ending] = split(position);
    const groups = this.stems.get(stem) ?? [];
    if (groups.length === 0) this.stems.set(stem, groups);
    const endings = groups.find((group) => group.file === file)?.endings;
    if (endings === undefined) {
      groups.push({ file, endings: [ending] });
    } else if (ending > endings[endings.length - 1]) {
      endings.push(ending);
    } else {
      const place = refOf(ending, endings);
      if (endings[place] === ending) return false;
      endings.splice(place, 0, ending);
    }
    return true;
  }

  filesWith(position: string): number[] {
    const [stem, ending] = split(position);
    const files: number[] = [];
    for (const { file, endings } of this.stems.get(stem) ?? []) {
      if (ending <= endings[endings.length - 1] && endings[refOf(ending, endings)] === ending)
        files.push(file);
    }
    return files;
  }

  forget(files: ReadonlySet<number>): void {
    for (const [stem, groups] of this.stems) {
      const kept = groups.filter((group) => !files.has(group.file));
      if (kept.length === 0) this.stems.delete(stem);
      else this.stems.set(stem, kept);
    }
  }
}

/** The ending has a 1 in front of its digits, which keeps `007` apart from `7`. */
function split(position: string): [stem: string, ending: number] {
  let cut = position.length;
  let ending = 0;
  let scale = 1;
  for (; cut > 0 && position.length - cut < ENDING_DIGITS; cut--, scale *= 10) {
    const digit = position.charCodeAt(cut - 1) - ZERO;
    if (digit < 0 || digit > 9) break;
    ending += digit * scale;
  }
  return [position.slice(0, cut), scale + ending];
}

function refOf(value: number, sorted: readonly number[]): number {
  let low = 0;
  let high = sorted.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (sorted[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

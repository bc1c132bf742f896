/** `offerAll` for a stand-in stream that has `offer`. */
export function offerAll(messages, first: number, end: number) {
  let next = first;
  while (next < end && this.offer(messages[next])) next++;
  return next;
}

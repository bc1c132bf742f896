/** Until then the count may have stopped only because the traffic did. */
const TIMES_TO_BELIEVE = 3;

/**
 * Learns how many unacknowledged messages the broker really allows. MQTT 3.1.1 never says,
 * and an MQTT 5 broker may allow fewer than it was offered.
 */
export class WindowGauge {
  private ceiling: number = 0;
  private timesReached: number = 0;

  /** Call it for each message, with the number now unacknowledged. */
  isFull(unacknowledged: number): boolean {
    if (unacknowledged < this.ceiling) return false;
    this.timesReached = unacknowledged === this.ceiling ? this.timesReached + 1 : 1;
    this.ceiling = unacknowledged;
    return this.timesReached >= TIMES_TO_BELIEVE;
  }
}

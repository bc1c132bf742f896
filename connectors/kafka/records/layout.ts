// Where the fields of a record batch are, from its first byte.
export const BASE_OFFSET = 0;
export const LENGTH = 8;
/** The length counts from here. */
export const LEADER_EPOCH = 12;
export const MAGIC = 16;
export const CHECKSUM = 17;
/** The checksum covers everything from here on. */
export const ATTRIBUTES = 21;
export const LAST_OFFSET_DELTA = 23;
export const BASE_TIMESTAMP = 27;
export const MAX_TIMESTAMP = 35;
export const PRODUCER_ID = 43;
export const RECORD_COUNT = 57;
export const RECORDS = 61;

// The bits of the attributes.
export const COMPRESSION = 0x07;
export const LOG_APPEND_TIME = 0x08;
export const TRANSACTIONAL = 0x10;
export const CONTROL = 0x20;

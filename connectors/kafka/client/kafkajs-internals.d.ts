// kafkajs has types only for its public entry point.
declare module 'kafkajs/src/*';

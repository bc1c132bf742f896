import { writeFileSync } from 'node:fs';
import { builtIns } from '../src/app.ts';
import { configJsonSchema } from '../src/config/json-schema.ts';

const file = new URL('../schemas/connector.schema.json', import.meta.url);
writeFileSync(file, `${JSON.stringify(configJsonSchema(builtIns), null, 2)}\n`);

import { once } from 'node:events';
import { createServer } from 'node:http';
import { onTestFinished } from 'vitest';

export interface Version {
  /** With its context, as in `:.prod:orders-value`, unless that is the default one. */
  subject: string;
  id: number;
  schema: string | object;
  schemaType?: string;
  references?: object[];
}

const contextOf = (subject) => /^:\.[^:]*:/.exec(subject)?.[0] ?? '';

/**
 * How registries treat `?subject=`. Apicurio has no contexts, so `confluent` follows the lookups of
 * KafkaSchemaRegistry. Only its newer releases name the subject in the answer.
 */
export type Dialect = 'confluent' | 'older confluent' | 'ignoring' | 'rejecting' | 'filtering';

/** Serves `versions`, which may change meanwhile. The versions of a subject are numbered in their order. */
export async function standInRegistry(versions: Version[], dialect: Dialect = 'confluent') {
  const candidates = (subject) =>
    contextOf(subject) ? [subject] : [subject, ...versions.map((each) => contextOf(each.subject) + subject)];

  function byId(id, subject) {
    const withId = versions.filter((each) => each.id === id);
    const anyIn = (context) => withId.find((each) => contextOf(each.subject) === context);
    const under = (name) => withId.find((each) => each.subject === name);
    if (!subject || dialect === 'ignoring') return anyIn('');
    if (dialect === 'filtering') return under(subject);
    if (subject === contextOf(subject)) return anyIn(subject);
    return candidates(subject).map(under).find(Boolean) ?? (contextOf(subject) ? undefined : anyIn(''));
  }

  function byVersion(subject, version) {
    const index = version === 'latest' ? -1 : version - 1;
    return candidates(subject)
      .map((name) => versions.filter((each) => each.subject === name).at(index))
      .find(Boolean);
  }

  function answer({ pathname, searchParams }) {
    const [, root, ...parts] = pathname.split('/').map(decodeURIComponent);
    const subject = searchParams.get('subject');
    if (subject && dialect === 'rejecting') return [400, { error_code: 400 }];
    const found = root === 'subjects' ? byVersion(parts[0], parts[2]) : byId(Number(parts[1]), subject);
    if (!found) return [404, { error_code: root === 'subjects' ? 40401 : 40403 }];
    if (root === 'schemas' && parts[2] === 'versions') return [200, [{ subject: found.subject, version: 1 }]];
    const schema = typeof found.schema === 'string' ? found.schema : JSON.stringify(found.schema);
    const namesSubject = root === 'subjects' || dialect === 'confluent';
    return [200, { ...found, schema, subject: namesSubject ? found.subject : undefined }];
  }

  const server = createServer((request, response) => {
    const [status, body] = answer(new URL(request.url, 'http://127.0.0.1'));
    response.writeHead(status).end(JSON.stringify(body));
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}` };
}

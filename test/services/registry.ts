import { mkdirSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { install, mavenDependency } from './install.ts';
import { freePort, LOOPBACK } from './ports.ts';
import { java } from './prerequisites.ts';
import { run, scratchFolder } from './process.ts';
import { Server } from './server.ts';

const VERSION = '2.3.1.Final';

export type Registry = Awaited<ReturnType<typeof startRegistry>>;

/** Gives the path of the jar to run. */
export async function installRegistry(): Promise<string> {
  java();
  const folder = await install(`apicurio-${VERSION}`, `Apicurio ${VERSION}`, async (target) => {
    mkdirSync(target, { recursive: true });
    await mavenDependency('copy', target, {
      artifact: `io.apicurio:apicurio-registry-app:${VERSION}:tar.gz:all`,
      outputDirectory: '.',
    });
    const archive = join(target, `apicurio-registry-app-${VERSION}-all.tar.gz`);
    await run('tar', ['-xzf', archive], { cwd: target });
    rmSync(archive);
  });
  const jar = readdirSync(folder).find((name) => name.endsWith('-runner.jar'));
  return join(folder, jar);
}

/** Apicurio keeps schemas in memory, so a restart forgets them. For an outage, use `pause` or a proxy. */
export async function startRegistry(options: { port?: number; jvmArgs?: string[] } = {}) {
  const jar = await installRegistry();
  const port = options.port ?? (await freePort());
  const folder = scratchFolder('registry');
  const server = new Server({
    name: 'Apicurio',
    folder,
    command: java(),
    args: [
      '-Xmx384m',
      '-XX:TieredStopAtLevel=1',
      `-Djava.io.tmpdir=${folder}`,
      `-Dquarkus.http.host=${LOOPBACK}`,
      `-Dquarkus.http.port=${port}`,
      ...(options.jvmArgs ?? []),
      '-jar',
      jar,
    ],
    ready: /Listening on: /,
  });
  /** Confluent's API. */
  const url = `http://${LOOPBACK}:${port}/apis/ccompat/v6`;

  /** Gives the schema's id. `extra` takes `schemaType` and `references`. */
  async function register(subject: string, schema: string | object, extra = {}): Promise<number> {
    const response = await fetch(`${url}/subjects/${encodeURIComponent(subject)}/versions`, {
      method: 'POST',
      headers: { 'content-type': 'application/vnd.schemaregistry.v1+json' },
      body: JSON.stringify({
        schema: typeof schema === 'string' ? schema : JSON.stringify(schema),
        ...extra,
      }),
    });
    if (!response.ok) throw new Error(`The registry refused ${subject}: ${await response.text()}`);
    return (await response.json()).id;
  }

  return Object.assign(await server.start(), { port, url, register });
}

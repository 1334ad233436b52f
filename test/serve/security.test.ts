import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { credentials, status } from '@grpc/grpc-js';
import { Agent, fetch } from 'undici';
import { expect, onTestFinished, test } from 'vitest';
import { spawnServer } from '../../scripts/serving.js';
import { temporaryFolder } from '../helpers/index.js';
import { floatOf, floatRequest, grpcClientOf } from './grpc/support.js';
import { expectRefusal, file, floats, open, start } from './support.js';

/** A certificate that has signed itself. */
function certificate() {
  const [certFile, keyFile] = ['cert.pem', 'key.pem'].map((name) => join(temporaryFolder(), name));
  const subject = ['-subj', '/CN=localhost', '-addext', 'subjectAltName=DNS:localhost,IP:127.0.0.1'];
  const key = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:prime256v1', '-nodes', '-keyout', keyFile];
  execFileSync('openssl', ['req', '-x509', '-days', '1', ...key, ...subject, '-out', certFile], { stdio: 'pipe' });
  return { certFile, keyFile, cert: readFileSync(certFile), key: readFileSync(keyFile) };
}

/** What each port says to a client that trusts `ca`, and may show a certificate. */
async function reach({ url, grpcAddress }, ca, own = {}) {
  const dispatcher = new Agent({ connect: { ca, cert: own.cert, key: own.key } });
  onTestFinished(() => dispatcher.destroy());
  const http = await fetch(`${url}/v2`, { dispatcher }).then(
    (reply) => reply.status,
    () => 'refused',
  );
  const grpc = grpcClientOf(grpcAddress, credentials.createSsl(ca, own.key, own.cert), {
    'grpc.ssl_target_name_override': 'localhost',
  });
  const answer = await grpc.infer(floatRequest('echo', 3));
  return [http, answer.code === status.UNAVAILABLE ? 'refused' : floatOf(answer)];
}

test('TLS covers both ports, and can demand a certificate of the client', async () => {
  const [ours, theirs, stranger] = [certificate(), certificate(), certificate()];
  const { server } = await start(file('echo'), { grpcPort: 0, tls: { cert: `${ours.cert}`, key: ours.key } });
  expect(server.url).toMatch(/^https:/);
  expect([await reach(server, ours.cert), await reach(server, stranger.cert)]).toEqual([
    [200, 3],
    ['refused', 'refused'],
  ]);

  const mutual = await spawnServer([
    file('echo'),
    '--grpc-port',
    '0',
    '--tls-cert',
    ours.certFile,
    '--tls-key',
    ours.keyFile,
    '--tls-ca',
    theirs.certFile,
  ]);
  onTestFinished(() => void mutual.child.kill('SIGKILL'));
  expect(await reach(mutual, ours.cert, theirs)).toEqual([200, 3]);
  for (const own of [stranger, {}]) expect(await reach(mutual, ours.cert, own)).toEqual(['refused', 'refused']);

  await expect(open(file('echo'), { tls: { cert: ours.cert, key: theirs.key } })).rejects.toThrow(
    /cannot be used together/,
  );
  await expect(open(file('echo'), { tls: { cert: ours.certFile, key: ours.key } })).rejects.toThrow(
    /tls\.cert.*contents of a PEM/,
  );
});

test('CORS lets the listed origins in, errors too, and a preflight needs no token', async () => {
  const origin = 'https://app.example.com';
  const { send, post } = await start(file('echo'), { cors: [origin], token: 'sesame' });
  const allowed = ({ headers }) => headers.get('access-control-allow-origin');
  const asked = {
    'access-control-request-method': 'POST',
    'access-control-request-headers': 'authorization,inference-header-content-length',
  };
  const preflight = (from) => send('/v2/models/echo/infer', { method: 'OPTIONS', headers: { origin: from, ...asked } });
  const reply = await preflight(origin);
  expect([reply.status, allowed(reply), reply.headers.get('access-control-allow-headers')]).toEqual([
    204,
    origin,
    'authorization, inference-header-content-length',
  ]);
  expect(allowed(await preflight(`${origin}.example.org`))).toBe(null);
  const refused = await post('/v2/models/echo/infer', '{}', { origin });
  expect([refused.status, allowed(refused)]).toEqual([401, origin]);
  expect(refused.headers.get('access-control-expose-headers')).toContain('Inference-Header-Content-Length');

  expect(allowed(await (await start(file('echo'), { cors: ['*'] })).send('/v2', { headers: { origin } }))).toBe('*');
  expect(allowed(await (await start(file('echo'))).send('/v2', { headers: { origin } }))).toBe(null);
  await expect(open(file('echo'), { cors: [`${origin}/`] })).rejects.toThrow(/cors\[0\].*origin/);
});

test('model control has a token of its own, and tokens may end in a newline', async () => {
  const { post } = await start(file('echo'), { token: 'sesame\r\n', controlToken: 'master\n' });
  const send = (path, token, body = '') => post(`/v2/${path}`, body, token ? { authorization: `Bearer ${token}` } : {});
  const body = JSON.stringify({ inputs: [floats('x', 1)] });
  for (const token of ['sesame', 'master']) expect((await send('models/echo/infer', token, body)).status).toBe(200);
  for (const action of ['load', 'unload']) {
    const statuses = [undefined, 'sesame', 'master'].map(
      async (token) => (await send(`repository/models/echo/${action}`, token)).status,
    );
    expect(await Promise.all(statuses)).toEqual([401, 403, 200]);
  }

  const anonymous = await start(file('echo'), { controlToken: 'master' });
  expect((await anonymous.infer('echo', [floats('x', 1)])).status).toBe(200);
  expectRefusal(await anonymous.post('/v2/repository/models/echo/unload'), 401, 'control token');
  for (const token of ['\n', 'top\nsecret'])
    await expect(open(file('echo'), { token })).rejects.toThrow(
      /^options\.token: expected a string of one line that is not blank\.$/,
    );
});

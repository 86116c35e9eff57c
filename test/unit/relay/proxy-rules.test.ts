import { expect, test } from 'vitest';
import { parseEndpoint, type TcpEndpoint } from '../../../src/relay/endpoint.ts';
import { exempting, goProxyRule } from '../../../src/relay/proxy-rules.ts';
import { addressTo } from '../../../src/relay/request-target.ts';
import { createUpstream } from '../../../src/relay/upstream.ts';

const at = (address: string) => parseEndpoint(`http://${address}`, ['http']) as TcpEndpoint;

test.for<[string, string, boolean]>([
  ['', 'localhost', false],
  ['', '127.3.2.1', false],
  ['', '[::1]', false],
  ['', 'a.localhost', true],
  ['other, *', 'a.test', false],
  ['A.test', 'a.test', false],
  ['a.test', 'b.a.test', false],
  ['a.test', 'ba.test', true],
  ['.a.test', 'a.test', true],
  ['*.a.test', 'a.test', true],
  ['*.a.test', 'b.a.test', false],
  ['a.test:80', 'a.test', false],
  ['a.test:81', 'a.test', true],
  [':80,,', 'a.test', true],
  ['192.0.2.0/24', '192.0.2.9', false],
  ['192.0.2.0/29', '192.0.2.9', true],
  ['192.0.2.0/99', '192.0.2.9', true],
  ['192.0.2.*', '192.0.2.9', true],
  ['::/0', '192.0.2.9', true],
  ['2001:db8:0::1', '[2001:db8::1]', false],
  ['[2001:db8::1]:80', '[2001:db8::1]', false],
  ['2001:db8::/32', '[2001:db8::1]', false],
])('with NO_PROXY=%s, %s is proxied: %s', ([NO_PROXY, address, expected]) => {
  expect(goProxyRule({ HTTP_PROXY: 'proxy.test', NO_PROXY })(at(address), false) !== undefined).toBe(expected);
});

test('a proxy that cannot be used is named without its password', () => {
  const rule = goProxyRule({ https_proxy: 'http://user:se/cret@proxy.test' });
  expect(() => rule(at('a.test'), true)).toThrow(/^https_proxy cannot be used: (?!.*cret)/);
});

test('a caller cannot send the proxy to another host', () => {
  const upstream = createUpstream(at('a.test'), undefined, { proxyRule: goProxyRule({ HTTP_PROXY: 'proxy.test' }) });
  const targets = ['/v1?x', 'http://b.test/v1?x', '@b.test/'].map((target) => addressTo(upstream, target, false)[0]);
  expect(targets).toEqual(['http://a.test/v1?x', 'http://a.test/v1?x', 'http://a.test/@b.test/']);
});

test("exempting the listener keeps the user's own list", () => {
  expect(exempting('127.0.0.1', { no_proxy: 'a' })).toEqual({});
  expect(exempting('127.0.0.1', { http_proxy: 'p', no_proxy: 'a' })).toEqual({ no_proxy: 'a,127.0.0.1' });
  expect(exempting('127.0.0.1', { http_proxy: 'p', NO_PROXY: '*' })).toEqual({ NO_PROXY: '*' });
  expect(exempting('127.0.0.1', { ALL_PROXY: 'p' })).toEqual({ NO_PROXY: '127.0.0.1', no_proxy: '127.0.0.1' });
});

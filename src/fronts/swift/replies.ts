// The sidecar's own errors, in Swift's shape and in Keystone's.
import { STATUS_CODES } from 'node:http';
import type { HttpError, HttpReply } from '../../relay/http/message.ts';

export function swiftError({ status, message }: HttpError): HttpReply {
  const text = message.replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;');
  const body = Buffer.from(`<html><h1>${STATUS_CODES[status]}</h1><p>specgate: ${text}</p></html>`);
  return { status, statusMessage: STATUS_CODES[status], headers: ['Content-Type', 'text/html; charset=UTF-8'], body };
}

export function keystoneError({ status, message }: HttpError): HttpReply {
  const error = { code: status, title: STATUS_CODES[status], message: `specgate: ${message}` };
  return { status, headers: ['Content-Type', 'application/json'], body: Buffer.from(JSON.stringify({ error })) };
}

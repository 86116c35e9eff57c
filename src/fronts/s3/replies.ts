// The sidecar's own answers, as S3 words them. An SDK decides by the code whether to try again.
import { HttpError, type HttpReply } from '../../relay/http/message.ts';

const CODES: Readonly<Record<number, string>> = {
  400: 'InvalidRequest',
  403: 'AccessDenied',
  404: 'NoSuchKey',
  408: 'RequestTimeout',
  409: 'OperationAborted',
  412: 'PreconditionFailed',
  413: 'EntityTooLarge',
  501: 'NotImplemented',
  503: 'ServiceUnavailable',
};

/** An error whose code does not follow from its status. */
export class S3Error extends HttpError {
  readonly code: string;

  constructor(status: number, code: string, message: string) {
    super(status, message);
    this.code = code;
  }
}

export function errorReply(error: HttpError): HttpReply {
  const code = error instanceof S3Error ? error.code : (CODES[error.status] ?? 'InternalError');
  const message = escapeXml(`specgate: ${error.message}`);
  const xml = `<?xml version="1.0" encoding="UTF-8"?>\n<Error><Code>${code}</Code><Message>${message}</Message></Error>`;
  return { status: error.status, headers: ['Content-Type', 'application/xml'], body: Buffer.from(xml) };
}

/** The text of the first such element in one of S3's short replies, with its entities as they are. */
export function elementText({ body }: HttpReply, name: 'Code' | 'Region' | 'ETag'): string | undefined {
  return new RegExp(`<${name}>([^<]*)</${name}>`).exec(body.toString())?.[1];
}

/** XML cannot hold a control character, even as an entity. */
function escapeXml(text: string): string {
  return text.replace(/\p{Cc}/gu, ' ').replace(/[<>&]/g, (character) => `&#${character.charCodeAt(0)};`);
}

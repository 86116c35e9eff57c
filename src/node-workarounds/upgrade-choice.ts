// Lets a server decide, for each request that asks for an upgrade, whether it is one. Node lets go of the connection
// for all of them, so a write whose client offers h2c would pass unguarded. It decides by the undocumented property
// `upgrade` of the request, which this replaces.
//
// Needed on: 20. The latest 22 and all later versions have the server option `shouldUpgradeCallback`.
// Test: "a write is guarded all the same" in test/e2e/docker/transparency/clients.test.ts.
// Can go: when `engines` starts at a version with that option.
import { IncomingMessage } from 'node:http';

const ASKED = Symbol('asked for an upgrade');

/** For the `IncomingMessage` option of `createServer`. */
export function messageThatUpgradesIf(grants: (incoming: IncomingMessage) => boolean): typeof IncomingMessage {
  return class extends IncomingMessage {
    declare [ASKED]: boolean;

    get upgrade(): boolean {
      return this[ASKED] && (this.method === 'CONNECT' || grants(this));
    }

    set upgrade(asked: boolean) {
      this[ASKED] = asked;
    }
  };
}

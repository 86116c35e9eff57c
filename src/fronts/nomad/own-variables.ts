// Keeps the command of `run` from purging the variables of deploy locks.
import { DEPLOYS_FOLDER } from '../../clusters/nomad/lock-variables.ts';
import type { HttpRequest } from '../../relay/http/message.ts';
import type { Route } from '../../relay/http/route.ts';
import { isRemovalByCommand, refusingOwn } from '../shared/own-objects.ts';
import type { Call } from './routes.ts';

const ROUTE = '/v1/var/';

export function keepingOwnVariables({ target: { path } }: Call, request: HttpRequest, route: Route): Route {
  if (!isRemovalByCommand(request) || !path.startsWith(`${ROUTE}${DEPLOYS_FOLDER}`)) return route;
  return refusingOwn(route, () => Promise.resolve(`variable ${path.slice(ROUTE.length)}`));
}

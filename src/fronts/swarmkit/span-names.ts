// The SwarmKit methods that pass through untouched. They are listed only so that spans and metrics can name them.

export const NAMED_METHODS: readonly string[] = [
  'Control/GetTask',
  'Control/ListTasks',
  'Control/RemoveTask',
  'Control/ListServiceStatuses',
  'Control/GetNetwork',
  'Control/ListNetworks',
  'Control/CreateNetwork',
  'Control/RemoveNetwork',
  'Control/GetExtension',
  'Control/CreateExtension',
  'Control/RemoveExtension',
  'Health/Check',
  'CA/GetRootCACertificate',
  'CA/GetUnlockKey',
];

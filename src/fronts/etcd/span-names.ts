// The etcd methods that pass through untouched. They are listed only so that spans and metrics can name them.

const METHODS_BY_SERVICE = {
  'etcdserverpb.KV': ['Range', 'RangeStream', 'Put', 'DeleteRange', 'Txn', 'Compact'],
  'etcdserverpb.Lease': ['LeaseGrant', 'LeaseRevoke', 'LeaseTimeToLive', 'LeaseLeases'],
  'etcdserverpb.Cluster': ['MemberList'],
  'etcdserverpb.Maintenance': [
    'Alarm',
    'Status',
    'Defragment',
    'Hash',
    'HashKV',
    'Snapshot',
    'MoveLeader',
    'Downgrade',
  ],
  'etcdserverpb.Auth': [
    'AuthEnable',
    'AuthDisable',
    'AuthStatus',
    'Authenticate',
    'UserAdd',
    'UserGet',
    'UserList',
    'UserDelete',
    'UserChangePassword',
    'UserGrantRole',
    'UserRevokeRole',
    'RoleAdd',
    'RoleGet',
    'RoleList',
    'RoleDelete',
    'RoleGrantPermission',
    'RoleRevokePermission',
  ],
  'v3lockpb.Lock': ['Unlock'],
  'v3electionpb.Election': ['Proclaim', 'Leader', 'Resign'],
  'grpc.health.v1.Health': ['Check'],
};

export const NAMED_METHODS: readonly string[] = Object.entries(METHODS_BY_SERVICE).flatMap(([service, methods]) =>
  methods.map((method) => `${service}/${method}`),
);

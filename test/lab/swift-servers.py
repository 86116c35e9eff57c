# swift-servers.py ETC: builds the rings, then starts and stops Swift's servers as the lines on stdin say.
# Swift is imported once and each server is a fork, so a server starts in a moment and shares the others' memory.
import configparser
import ctypes
import glob
import os
import signal
import sys
import time

from swift.common import storage_policy, utils

etc = sys.argv[1]
utils.set_swift_dir(etc)
storage_policy.reload_storage_policies()

import swift.obj.server
from swift.common.ring import RingBuilder
from swift.common.wsgi import run_wsgi

PR_SET_PDEATHSIG = 1


def build_ring(kind, replicas):
    builder = RingBuilder(4, replicas, 0)
    for index, path in enumerate(sorted(glob.glob(f'{etc}/{kind}*.conf'))):
        config = configparser.ConfigParser()
        config.read(path)
        port = int(config['DEFAULT']['bind_port'])
        builder.add_dev({
            'id': index, 'region': 1, 'zone': index, 'device': 'disk', 'weight': 1, 'meta': '',
            'ip': '127.0.0.1', 'port': port, 'replication_ip': '127.0.0.1', 'replication_port': port,
        })
    builder.rebalance(seed=1)
    builder.get_ring().save(f'{etc}/{kind}.ring.gz')


def serve(name, lag_seconds):
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    if lag_seconds:
        true_time = time.time
        time.time = lambda: true_time() - lag_seconds
    run_wsgi(f'{etc}/{name}.conf', 'proxy-server' if name.startswith('proxy') else 'app', verbose=True)


for kind, replicas in (('account', 1), ('container', 1), ('object', 3)):
    build_ring(kind, replicas)

running = {}
for line in sys.stdin:
    number, verb, name, lag = line.split()
    if name in running:
        os.kill(running[name], signal.SIGKILL)
        os.waitpid(running.pop(name), 0)
    if verb == 'start':
        pid = os.fork()
        if pid == 0:
            serve(name, float(lag))
            os._exit(1)
        running[name] = pid
    print(f'done {number}', flush=True)

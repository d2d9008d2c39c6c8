#!/bin/sh
# Starts the bundled Redis with one user for each service, limited to that service's keys.
# Arguments: the key namespace, then options for redis-server.
set -eu
umask 077
namespace=$1
shift
digest() { tr -d '\r\n' <"$1" | sha256sum | cut -d' ' -f1; }

head -c 32 /dev/urandom | base64 >/tmp/probe-password
{
  # Nobody can sign in as this one. Redis 7.0 replays its log with this user's rights, though, and
  # silently drops every script's writes if it has none.
  echo "user default off ~* +@all"
  # The readiness probe sets the certificate's path again, which makes Redis read the file again.
  echo "user probe on #$(digest /tmp/probe-password) +ping +config|set"
  for service in bridge registry oauth; do
    password=/run/clawspan/secrets/$service-redis-password
    grep -q . "$password" || { echo "$password is missing or empty." >&2; exit 1; }
    echo "user $service on #$(digest "$password") ~$namespace:$service:* ~$namespace:audit:*" \
      "+@read +@write +@connection -@dangerous -scan -randomkey -function" \
      "+evalsha +script|load +info +time +wait"
  done
} >/tmp/users.acl
exec redis-server --aclfile /tmp/users.acl --unixsocket /tmp/redis.sock --dir /data \
  --appendonly yes --appendfsync everysec --save "" --maxmemory-policy noeviction "$@"

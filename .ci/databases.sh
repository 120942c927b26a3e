# Sourced by .ci/run, as root. Starts a private PostgreSQL and MariaDB on loopback, with their data in $scratch,
# and exports their addresses for the tests. The caller runs stop_databases on exit.

databases=$scratch/databases
database_pids=()

install_databases_and() {  # Any other packages, for the same call of apt-get.
    local absent=()
    compgen -G '/usr/lib/postgresql/*/bin/postgres' >/dev/null || absent+=(postgresql-15)
    [ -x /usr/sbin/mariadbd ] || absent+=(mariadb-server-core)  # The server alone: it has no service.
    absent+=("$@")
    [ ${#absent[@]} -gt 0 ] || return 0
    if [ "${absent[0]}" = postgresql-15 ]; then  # Without a cluster, its service has nothing to start.
        mkdir -p /etc/postgresql-common/createcluster.d
        echo 'create_main_cluster = false' >/etc/postgresql-common/createcluster.d/rulewood.conf
    fi
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${absent[@]}" >/dev/null
    rm -f /etc/postgresql-common/createcluster.d/rulewood.conf
}

free_port() {
    python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'
}

await_log() {  # A log, and the words that say its server is ready.
    for _ in $(seq 600); do
        grep -qs "$2" "$1" && return
        sleep 0.1
    done
    cat "$1" >&2
    return 1
}

start_databases() {
    local as_nobody=(setpriv --reuid=nobody --regid=nogroup --clear-groups env --chdir=/)  # Neither runs as root.
    local postgres password port
    postgres=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -1)
    password=$(python3 -c 'import secrets; print(secrets.token_hex(16))')
    chmod go+x "$scratch"
    install -d -o nobody -m 700 "$databases" "$databases/mariadb"

    echo "$password" >"$databases/password"
    "${as_nobody[@]}" "$postgres/initdb" --pgdata="$databases/postgres" --username=rulewood --no-sync --no-locale \
        --encoding=UTF8 --auth=scram-sha-256 --pwfile="$databases/password" >/dev/null
    port=$(free_port)
    "${as_nobody[@]}" "$postgres/postgres" -D "$databases/postgres" -h 127.0.0.1 -p "$port" -k '' -F \
        -c jit=off >"$databases/postgres.log" 2>&1 &
    database_pids+=($!)
    export RULEWOOD_POSTGRES=postgresql://rulewood:$password@127.0.0.1:$port/postgres
    await_log "$databases/postgres.log" 'ready to accept connections'

    # With no system tables to install it is up at once. It then has no accounts, so it is kept from other files.
    port=$(free_port)
    "${as_nobody[@]}" /usr/sbin/mariadbd --no-defaults --datadir="$databases/mariadb" --bind-address=127.0.0.1 \
        --port="$port" --socket="$databases/mariadb.sock" --tmpdir="$databases" --secure-file-priv="$databases" \
        --skip-grant-tables --skip-innodb --default-storage-engine=Aria >"$databases/mariadb.log" 2>&1 &
    database_pids+=($!)
    export RULEWOOD_MARIADB=mysql://rulewood@127.0.0.1:$port
    await_log "$databases/mariadb.log" 'ready for connections'
}

stop_databases() {
    [ ${#database_pids[@]} -gt 0 ] || return 0
    kill -QUIT "${database_pids[@]}" 2>/dev/null || true
    wait "${database_pids[@]}" 2>/dev/null || true
}
